// The tracer's walk: control, variables and obligations.
#include "checker/trace/tracer.h"

#include "base/error.h"

namespace safecuda::checker {

using ir::OpKind;

Tracer::Tracer(const ir::Function& function, std::vector<bool> relevant, GuessInvariants guess_invariants,
               Terms& terms, Prover& prover, Trace& trace)
    : function_(function),
      t_(terms),
      prover_(prover),
      trace_(trace),
      relevant_(std::move(relevant)),
      guess_invariants_(guess_invariants),
      state_{terms.boolean(true)},
      local_store_(terms.declare({Role::Opaque, range_of(ir::Type::Void)})) {
  trace.values.resize(function.ops.size());
  trace.learned.resize(function.ops.size());
}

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
  ir::walk(function_, {id}, [&](OpId inner) { learned(inner).passes = true; });
}

// Accesses come from the table of operations, so no case of `dispatch` can leave one out.
void Tracer::run(OpId id) {
  dispatch(id);
  std::vector<ir::MemoryAccess> accesses = ir::accesses_of(function_, function_[id]);
  std::ranges::stable_partition(accesses, std::not_fn(&ir::MemoryAccess::may_write));
  for (const ir::MemoryAccess& access : accesses) trace_access(id, access);
}

// An operation's value, and its part in control. With no default, a new one does not build until it is here.
void Tracer::dispatch(OpId id) {
  using enum OpKind;
  const Op& op = function_[id];
  const auto give = [&](auto term_of) {
    if (relevant_[id.index] && op.type != ir::Type::Void) define(id, term_of());
  };
  switch (op.kind) {
    case Const:
      if (relevant_[id.index])
        trace_.values[id.index] = t_.constant(number_of({op.type, op.info<ir::Bits>()}));
      return;
    case Param: return give([&] { return scalar_parameter(id); });
    case Unknown: return give([&] { return unknown(id); });
    case ThreadId: return give([&] { return trace_.thread; });
    case BlockId: return give([&] { return trace_.block_id; });
    case BlockCount: return give([&] { return trace_.block_count; });
    case BlockIndex: return give([&] { return block_index_.at(static_cast<size_t>(op.info<ir::Axis>())); });
    case GridDim: return give([&] { return grid_.at(static_cast<size_t>(op.info<ir::Axis>())); });
    case Relayed:
      return give([&] {
        const ir::RelayedParts parts = ir::relayed_parts(op);
        return as_held_by(id, value(parts.original), value(parts.thread));
      });
#define PRIMITIVE(kind, ...) case OpKind::kind:
#include "ir/ops.def"
      return give([&] { return primitive(id); });
    case Var:
    case Get:
    case Set: return is_tile_operation(function_, op) ? run_tile(id) : run_variable(id);
    case Buffer:
    case State:
    case Shared:
    case Local:
    case Scratch:
    case Slot: return run_storage(id);
    case Array: return run_array(id);
    case Load:
    case Store:
    case Atomic:
    case Address: return give([&] { return result_of_access(id); });
    case If: return run_if(op);
    case Loop:
    case For: return run_loop(id);
    case Block:
    case Call: return run_block(id);
    case Invoke: return run_invoke(id);
    case Exit:
      jumps_.push_back({op.info<ir::ExitInfo>().target, state_});
      state_.condition = t_.boolean(false);
      return;
    case Gap:
    case Barrier:
    case Shuffle:
    case Vote:
    case Pipeline:
    case Copy: return run_collective(id);
    case Latch: return find_stretches();
    case Arrive: return run_arrival(id);
    case Produce:
    case Consume: return run_slot_use(id);
    case Check:
    case Require:
    case Admit: return run_obligation(id);
    case Uniform: return run_uniform(id);
    case Asm:
      for (const OpId output : std::span(op.operands).first(op.info<ir::AsmInfo>().outputs))
        forget(output, id);
      return;
    case LoadTile:
    case StoreTile:
    case AtomicTile:
    case Gather:
    case Scatter:
    case AtomicScatter:
    case Map:
    case Reduce:
    case Scan:
    case Member:
    case Sort:
    case Permute:
    case Reshape:
    case Broadcast:
    case Cat:
    case Pick:
    case Extract:
    case Mma:
    case Join:
    case Split: return run_tile(id);
    case Element:
    case Coordinate:
    case Result: return give([&] { return element(id); });
    case Printf:
    case Launch:
    case Box:
    case Yield: return;
    case Relayout:
    case Release:
    case Part:
    case Machine: break;
  }
  throw InternalError("the checker is given an operation that only lowering makes");
}

void Tracer::run_variable(OpId id) {
  const Op& op = function_[id];
  if (op.kind == OpKind::Set) {
    const ir::SetParts parts = ir::set_parts(op);
    if (relevant_[parts.variable.index]) held_by(parts.variable) = value(parts.value);
  } else if (relevant_[id.index]) {
    op.kind == OpKind::Var ? declare(id, value(op.operand())) : define(id, held_by(op.operand()));
  }
}

void Tracer::define(OpId id, Term value) {
  trace_.values[id.index] = value;
  const Op& op = function_[id];
  if (!records() || !ir::is_integer(op.type)) return;
  const Interval whole = Interval::of(op.type);
  const Interval known{std::max(t_.range(value).low, whole.low), std::min(t_.range(value).high, whole.high)};
  if (!whole.within(known) && known.low <= known.high && known.within(Interval::of(ir::Type::I64))) {
    learned(id).range = {static_cast<int64_t>(known.low), static_cast<int64_t>(known.high)};
  }
}

void Tracer::declare(OpId id, Term value) {
  variables_[id] = {state_.variables.size(), state_.condition};
  state_.variables.push_back(value);
}

// The writer has put a value there of which nothing is known.
void Tracer::forget(OpId variable, OpId writer) {
  if (!relevant_[variable.index]) return;
  held_by(variable) =
      opaque(variable, range_of(function_[variable].type), {t_.constant(writer.index), trace_.thread});
}

void Tracer::narrow(Term condition) { state_.condition = t_.all({state_.condition, condition}); }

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
  return prover_.rules_out(failure, trace_.facts_at(facts_), effort);
}

void Tracer::within(Context context, const std::function<void()>& body) {
  const Context* outer = std::exchange(context_, &trace_.contexts.emplace_back(std::move(context)));
  body();
  context_ = outer;
}

Point Tracer::here(OpId id) { return {id, position_++, state_.condition, facts_, context_}; }

Collective Tracer::here_together(OpId id, SymbolicGroup group) {
  return {here(id), group, trace_.scopes[context_->scope].entry};
}

// Goes on from paths that exclude each other. They are `complete` if every thread at `entry` is on one.
void Tracer::join(std::vector<State> states, Term entry, bool complete) {
  const size_t count = state_.variables.size();
  std::erase_if(states, [&](const State& state) { return t_.is(state.condition, false); });
  const Term reached = t_.any(mapped(states, &State::condition));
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
  const Term test = truth(op.operand());
  Context inner = *context_;
  inner.branches++;
  std::vector<State> ends;
  within(std::move(inner), [&] {
    for (const size_t side : {0, 1}) {
      state_ = entry;
      narrow(side == 0 ? test : t_.negation(test));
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
    if (!op.info<ir::CallInfo>().may_diverge) run_collective(id);
    Context inner = *context_;
    inner.calls.push_back(id);
    within(std::move(inner), [&] { run(op.body()); });
  } else {
    run(op.body());
  }
  std::vector<State> ends = take_jumps(id, earlier_jumps);
  ends.push_back(state_);
  join(std::move(ends), entry, jumps_.size() == earlier_jumps);
}

void Tracer::run_invoke(OpId id) {
  const Op& op = function_[id];
  const size_t earlier_jumps = jumps_.size();
  const ir::InvokeParts parts = ir::invoke_parts(op);
  const Term member = truth(parts.member);
  const Term entry = state_.condition;
  State outsiders = state_;
  outsiders.condition = t_.all({entry, t_.negation(member)});
  const Point start = here(probing_ ? OpId{} : id);
  narrow(member);

  const SymbolicGroup group{op.info<ir::InvokeInfo>().unit, value(parts.first), value(parts.size)};
  if (!probing_) {
    trace_.collectives.push_back({here(id), group, t_.all({trace_.scopes[context_->scope].entry, member})});
  }
  Context inner = *context_;
  inner.scope = trace_.scopes.add({id, context_->scope, group, value(parts.id), state_.condition, start});
  Scope& scope = trace_.scopes[inner.scope];
  within(std::move(inner), [&] { run(op.body()); });
  scope.end = here(id);
  scope.end.condition = scope.entry;
  join({state_, outsiders}, entry, jumps_.size() == earlier_jumps);
}

void Tracer::run_obligation(OpId id) {
  const Op& op = function_[id];
  const ir::ObligationParts parts = ir::obligation_parts(op);
  const Term claim = truth(parts.condition);
  if (op.kind == OpKind::Admit) {
    assume(claim);
    // In its body, a host function tests one only if it gets there.
    if (!probing_ && (in_setup_ || function_.kind != ir::FunctionKind::Host))
      trace_.admissions.push_back(here(id));
    return;
  }
  const bool proved = proves(claim, Effort::Full);
  trace_.values[id.index] = t_.flag(proved ? t_.boolean(true) : claim);
  if (probing_) return;
  learned(id).passes = proved;
  if (proved) return;
  trace_.obligations.push_back({here(id), claim, trace_.values_of(parts.shown)});
  // It will be proved or reported, and what follows from it should not be reported as well.
  if (op.kind == OpKind::Require) assume(claim);
}

void Tracer::run_uniform(OpId id) {
  if (probing_) return;
  const ir::UniformParts parts = ir::uniform_parts(function_[id]);
  const Term since = parts.variable ? variables_.at(parts.variable).declared_under : state_.condition;
  trace_.uniform_claims.push_back({here(id), value(parts.value), value(parts.key), since});
}

void Tracer::run_collective(OpId id) {
  const Op& op = function_[id];
  SymbolicGroup group = trace_.scopes[context_->scope].group;
  if (ir::is_of(op.kind, ir::OpClass::Exchange)) {
    const Term width = value(op.operands.back());
    group = {ir::Unit::Thread, t_.mul(t_.quotient(trace_.thread, width), width), width};
    if (relevant_[id.index]) define(id, op.kind == OpKind::Shuffle ? shuffle(id) : vote(id));
  } else if ((op.kind == OpKind::Gap && group.unit != ir::Unit::Thread) ||
             (op.kind == OpKind::Barrier && op.info<ir::BarrierInfo>().reach == ir::BarrierReach::Block)) {
    group = {ir::Unit::Block, trace_.block_id, t_.constant(1)};
  }
  // No group runs a setup or a tile's function together, so no barrier can stand in their Gaps.
  if (probing_ || in_setup_ || elements_of_) return;
  (op.kind == OpKind::Gap ? trace_.gaps : trace_.collectives).push_back(here_together(id, group));
  if (op.kind == OpKind::Pipeline) trace_.rings[id] = {here(id)};
}

// The tracer only notes where a pipeline's operations stand: prove/pipelines/ counts them.
void Tracer::run_slot_use(OpId id) {
  run_collective(id);
  const size_t use = trace_.slot_uses.size();
  if (!probing_) trace_.slot_uses.push_back({here(id), function_[id].operand()});
  run(function_[id].body());
  if (!probing_) trace_.slot_uses[use].end = here(id).position;
}

void Tracer::close_rings(const ir::Region& region) {
  if (probing_ || trace_.rings.empty()) return;
  for (const OpId id : region) {
    const auto found = trace_.rings.find(id);
    if (found == trace_.rings.end()) continue;
    Ring& ring = found->second;
    ring.end = here(id);
    ring.end.condition = ring.at.condition;
    const int blocks = function_[id].info<ir::PipelineInfo>().blocks;
    if (blocks == 1) continue;
    const SymbolicGroup cluster{ir::Unit::Block, t_.scale(t_.div(trace_.block_id, blocks), blocks),
                                t_.constant(blocks)};
    ring.barriers = {{ring.at, cluster, t_.boolean(true)}, {ring.end, cluster, t_.boolean(true)}};
  }
}

}  // namespace safecuda::checker
