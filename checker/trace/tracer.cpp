// The tracer's walk: control, variables and obligations.
#include "checker/trace/tracer.h"

namespace safecuda::checker {

using ir::OpKind;

Tracer::Tracer(ir::Function& function, const PositionFlow& flow, Terms& terms, Prover& prover, Trace& trace)
    : function_(function),
      t_(terms),
      prover_(prover),
      trace_(trace),
      flow_(flow),
      relevant_(find_relevant(function, flow_.all())),
      values_(function.ops.size()),
      state_{terms.boolean(true)},
      local_store_(terms.declare({Role::Opaque, range_of(ir::Type::Void)})) {}

void Tracer::run() {
  const ScopeId grid = trace_.scopes.add({{}, {}, {}, t_.constant(0), t_.boolean(true)});
  within({.scope = grid}, [&] {
    run_launch();
    run(function_.body);
  });
  merge_copies();
  trace_.has_folded_overflows = t_.has_folded_overflows();
}

void Tracer::run(const ir::Region& region) {
  const size_t outer_variables = state_.variables.size();
  for (const OpId id : region) {
    if (t_.is(state_.condition, false)) {
      skip(id);
    } else {
      run(id);
    }
  }
  close_rings(region);
  state_.variables.resize(outer_variables);
}

// What no thread reaches cannot fail.
void Tracer::skip(OpId id) {
  if (probing_) return;
  ir::walk(function_, {id}, [&](OpId inner) {
    if (function_[inner].kind == OpKind::Check) function_[inner].info<ir::CheckInfo>().proved = true;
  });
}

void Tracer::run(OpId id) {
  const Op& op = function_[id];
  const bool relevant = relevant_[id.index];
  if (const auto found = flow_.accesses().find(id); found != flow_.accesses().end())
    trace_position(found->second);
  if (is_tile_operation(function_, op)) {
    run_tile(id);
  } else if (ir::is_primitive(op.kind)) {
    if (relevant) define(id, primitive(id));
  } else if (ir::is_access(op.kind)) {
    run_access(id);
  } else if (ir::is_loop(op.kind)) {
    run_loop(id);
  } else if (op.kind == OpKind::Const) {
    if (relevant) values_[id.index] = t_.constant(number_of({op.type, op.info<ir::Bits>()}));
  } else if (op.kind == OpKind::Relayed) {
    if (relevant) define(id, as_held_by(id, value(op.operands[1]), value(op.operands[2])));
  } else if (ir::effect_of(op.kind) == ir::Effect::Pure) {
    if (relevant) define(id, launch_value(id));
  } else if (ir::is_of(op.kind, ir::OpClass::Ring) || op.kind == OpKind::Slot) {
    run_pipeline_operation(id);
  } else if (op.kind == OpKind::Var) {
    if (relevant) declare(id, value(op.operands[0]));
  } else if (op.kind == OpKind::Get) {
    if (relevant) define(id, state_.variables.at(slots_.at(op.operands[0]).index));
  } else if (op.kind == OpKind::Set) {
    if (relevant_[op.operands[0].index]) assign(op.operands[0], value(op.operands[1]));
  } else if (ir::effect_of(op.kind) == ir::Effect::Declares) {
    run_storage(id);
  } else if (op.kind == OpKind::If) {
    run_if(op);
  } else if (op.kind == OpKind::Block || op.kind == OpKind::Call) {
    run_block(id);
  } else if (op.kind == OpKind::Invoke) {
    run_invoke(id);
  } else if (op.kind == OpKind::Exit) {
    jumps_.push_back({op.info<ir::ExitInfo>().target, state_});
    state_.condition = t_.boolean(false);
  } else if (op.kind == OpKind::Check || op.kind == OpKind::Require || op.kind == OpKind::Admit) {
    run_obligation(id);
  } else if (op.kind == OpKind::Uniform) {
    run_uniform(id);
  } else if (op.kind == OpKind::Gap || ir::effect_of(op.kind) == ir::Effect::Collective) {
    run_collective(id);
  } else if (op.kind == OpKind::Asm) {
    for (int i = 0; i < op.info<ir::AsmInfo>().outputs; i++) {
      const OpId output = op.operands[i];
      if (!relevant_[output.index]) continue;
      assign(output,
             opaque(output, range_of(function_[output].type), {t_.constant(id.index), trace_.thread}));
    }
  } else if (op.kind == OpKind::Launch) {
    run_kernel_launch(id);
  } else if (op.kind != OpKind::Printf) {
    throw TooLarge("the checker does not know the operation `" + std::string(ir::traits_of(op.kind).name) +
                   "`");
  }
}

void Tracer::define(OpId id, Term value) {
  values_[id.index] = value;
  Op& op = function_[id];
  if (!records() || !ir::is_integer(op.type)) return;
  const Interval whole = Interval::of(op.type);
  const Interval known{std::max(t_.range(value).low, whole.low), std::min(t_.range(value).high, whole.high)};
  if (!whole.within(known) && known.low <= known.high && known.within(Interval::of(ir::Type::I64))) {
    op.range = {static_cast<int64_t>(known.low), static_cast<int64_t>(known.high)};
  }
}

void Tracer::declare(OpId id, Term value) {
  slots_[id] = {state_.variables.size(), state_.condition};
  state_.variables.push_back(value);
}

void Tracer::assign(OpId variable, Term value) { state_.variables.at(slots_.at(variable).index) = value; }

void Tracer::narrow(Term condition, Span origin) {
  state_.condition = t_.all({state_.condition, condition});
  for (const Term conjunct : t_.conjuncts(condition)) trace_.origins.try_emplace(conjunct, origin);
}

void Tracer::assume(Term claim) {
  if (probing_) return;
  for (const Term conjunct : t_.conjuncts(t_.without(claim, state_.condition))) {
    facts_ = trace_.facts.add({t_.implies(state_.condition, conjunct), facts_});
  }
}

bool Tracer::proves(Term claim, Effort effort) {
  const Term open = t_.without(claim, state_.condition);
  if (t_.is(open, true) || probing_) return t_.is(open, true);
  const Term failure = t_.all({state_.condition, t_.negation(open)});
  return prover_.decide(failure, trace_.facts_at(facts_), effort) == Verdict::Impossible;
}

void Tracer::within(Context context, const std::function<void()>& body) {
  const Context* outer = std::exchange(context_, &trace_.contexts.emplace_back(std::move(context)));
  body();
  context_ = outer;
}

Point Tracer::here(OpId id) { return {id, position_++, state_.condition, facts_, context_}; }

// Goes on from paths that exclude each other. They are `complete` if every thread at `entry` is on one.
void Tracer::join(std::vector<State> states, Term entry, bool complete) {
  const size_t count = state_.variables.size();
  std::erase_if(states, [&](const State& state) { return t_.is(state.condition, false); });
  std::vector<Term> conditions;
  conditions.reserve(states.size());
  for (const State& state : states) conditions.push_back(state.condition);
  const Term reached = t_.any(conditions);
  state_.condition = complete && !states.empty() ? entry : reached;
  if (states.empty()) return;
  std::copy_n(states.back().variables.begin(), count, state_.variables.begin());
  for (size_t i = states.size() - 1; i-- > 0;) {
    const Term selects = t_.without(t_.without(states[i].condition, entry), reached);
    for (size_t j = 0; j < count; j++) {
      state_.variables[j] = t_.choice(selects, states[i].variables[j], state_.variables[j]);
    }
  }
}

std::vector<Tracer::State> Tracer::take_jumps(OpId target, size_t from) {
  const auto taken = std::stable_partition(jumps_.begin() + static_cast<ptrdiff_t>(from), jumps_.end(),
                                           [&](const Jump& jump) { return jump.target != target; });
  std::vector<State> states;
  for (auto jump = taken; jump != jumps_.end(); ++jump) states.push_back(std::move(jump->state));
  jumps_.erase(taken, jumps_.end());
  return states;
}

void Tracer::run_if(const Op& op) {
  const State entry = state_;
  const size_t earlier_jumps = jumps_.size();
  const Term test = truth(op.operands[0]);
  Context inner = *context_;
  inner.branches++;
  std::vector<State> ends;
  within(std::move(inner), [&] {
    for (const size_t side : {0, 1}) {
      state_ = entry;
      narrow(side == 0 ? test : t_.negation(test), function_[op.operands[0]].span);
      run(op.regions[side]);
      ends.push_back(state_);
    }
  });
  join(std::move(ends), entry.condition, jumps_.size() == earlier_jumps);
}

void Tracer::run_block(OpId id) {
  const Op& op = function_[id];
  const Term entry = state_.condition;
  const size_t earlier_jumps = jumps_.size();
  if (op.kind == OpKind::Call) {
    if (!in_setup_ && !elements_of_) run_collective(id);
    Context inner = *context_;
    inner.calls.push_back(id);
    within(std::move(inner), [&] { run(op.regions[0]); });
  } else {
    run(op.regions[0]);
  }
  std::vector<State> ends = take_jumps(id, earlier_jumps);
  ends.push_back(state_);
  join(std::move(ends), entry, jumps_.size() == earlier_jumps);
}

void Tracer::run_invoke(OpId id) {
  const Op& op = function_[id];
  const size_t earlier_jumps = jumps_.size();
  const Term member = truth(op.operands[0]);
  const Term entry = state_.condition;
  State outsiders = state_;
  outsiders.condition = t_.all({entry, t_.negation(member)});
  const Point start = here(probing_ ? OpId{} : id);
  narrow(member, op.span);

  const Group group{op.info<ir::InvokeInfo>().unit, value(op.operands[1]), value(op.operands[2])};
  if (!probing_) {
    trace_.collectives.push_back({here(id), group, t_.all({trace_.scopes[context_->scope].entry, member})});
  }
  Context inner = *context_;
  inner.scope =
      trace_.scopes.add({id, context_->scope, group, value(op.operands[3]), state_.condition, start});
  Scope& scope = trace_.scopes[inner.scope];
  within(std::move(inner), [&] { run(op.regions[0]); });
  scope.end = here(id);
  scope.end.condition = scope.entry;
  join({state_, outsiders}, entry, jumps_.size() == earlier_jumps);
}

void Tracer::run_obligation(OpId id) {
  Op& op = function_[id];
  const Term claim = truth(op.operands[0]);
  if (op.kind == OpKind::Admit) {
    assume(claim);
    // In its body, a host function tests one only if it gets there.
    if (!probing_ && (in_setup_ || function_.kind != ir::FunctionKind::Host))
      trace_.admissions.push_back(here(id));
    return;
  }
  const bool proved = proves(claim, Effort::Full);
  values_[id.index] = t_.flag(proved ? t_.boolean(true) : claim);
  if (probing_) return;
  if (op.kind == OpKind::Check) op.info<ir::CheckInfo>().proved = proved;
  if (proved) return;
  Obligation obligation{here(id), claim, {}};
  for (const OpId shown : std::span(op.operands).subspan(1)) obligation.shown.push_back(value(shown));
  trace_.obligations.push_back(std::move(obligation));
  // It will be proved or reported, and what follows from it should not be reported as well.
  if (op.kind == OpKind::Require) assume(claim);
}

void Tracer::run_uniform(OpId id) {
  if (probing_) return;
  const std::vector<OpId>& operands = function_[id].operands;
  const Term since = operands.size() > 2 ? slots_.at(operands[2]).declared_under : state_.condition;
  trace_.uniform_claims.push_back({here(id), value(operands[0]), value(operands[1]), since});
}

void Tracer::run_collective(OpId id) {
  const Op& op = function_[id];
  const Scope& scope = trace_.scopes[context_->scope];
  Group group = scope.group;
  if (op.kind == OpKind::Shuffle || op.kind == OpKind::Vote) {
    const Term width = value(op.operands.back());
    group = {ir::Unit::Thread, t_.mul(t_.quotient(trace_.thread, width), width), width};
    if (relevant_[id.index]) define(id, op.kind == OpKind::Shuffle ? shuffle(id) : vote(id));
  } else if ((op.kind == OpKind::Gap && group.unit != ir::Unit::Thread) ||
             (op.kind == OpKind::Barrier && op.info<ir::BarrierInfo>().reach == ir::BarrierReach::Block)) {
    group = {ir::Unit::Block, trace_.block_id, t_.constant(1)};
  }
  if (!probing_)
    (op.kind == OpKind::Gap ? trace_.gaps : trace_.collectives).push_back({here(id), group, scope.entry});
}

}  // namespace safecuda::checker
