// Loops: the body is probed once to summarise it, and then traced once, in an arbitrary iteration.
#include "checker/logic/rewrite.h"
#include "checker/trace/tracer.h"

namespace safecuda::checker {

using ir::OpKind;

// The relevant variables and the arrays that the loop changes, of those declared outside it.
const Tracer::Assigned& Tracer::assigned_in(OpId loop) {
  const auto [known, is_new] = assigned_.try_emplace(loop);
  Assigned& assigned = known->second;
  if (!is_new) return assigned;
  std::set<OpId> inner;
  const auto changes = [&](OpId variable) {
    if (relevant_[variable.index] && !function_[variable].is_tile() && !inner.contains(variable))
      assigned.variables.insert(variable);
  };
  ir::walk(function_, function_[loop].body(), [&](OpId id) {
    const Op& op = function_[id];
    if (ir::effect_of(op.kind) == ir::Effect::Declares) inner.insert(id);
    if (op.kind == OpKind::Set) changes(ir::set_parts(op).variable);
    if (op.kind == OpKind::Asm) std::for_each_n(op.operands.begin(), op.info<ir::AsmInfo>().outputs, changes);
    for (const ir::MemoryAccess& memory : ir::accesses_of(function_, op)) {
      if (!memory.may_write()) continue;
      if (function_[memory.storage].kind == OpKind::Local) {
        changes(memory.storage);
      } else {
        for (const OpId array : arrays_reached_by(memory)) assigned.arrays.insert(array);
      }
    }
  });
  return assigned;
}

std::optional<Counter> Tracer::counter_of(OpId id) {
  if (function_[id].kind != OpKind::For) return std::nullopt;
  const ir::CountedLoop rule(function_[id]);
  Counter counter{rule, value(rule.start), value(rule.bound), value(rule.step)};
  counter.advances = proves(t_.lt(t_.constant(0), counter.step), Effort::Quick);
  learned(id).exact = counter.advances && records();
  return counter;
}

// The caller has set the state at the top of the iteration.
void Tracer::run_iteration(OpId id, Term iteration, const std::optional<Counter>& counter) {
  const LoopId loop = trace_.loops.add({iteration, {}, {}, state_.condition});
  trace_.loops[loop].position = position_;
  Context inner = *context_;
  inner.loops.push_back(loop);
  within(std::move(inner), [&] {
    for (const OpId array : assigned_in(id).arrays) renew(array, id.index);
    if (counter) define(id, counter->value(t_, iteration));
    run(function_[id].body());
  });
  trace_.loops[loop].latch = state_.condition;
  trace_.loops[loop].latch_facts = facts_;
}

void Tracer::run_loop(OpId id) {
  const Op& op = function_[id];
  const State entry = state_;
  const size_t earlier_jumps = jumps_.size();
  const std::optional<Counter> counter = counter_of(id);
  const std::set<OpId>& variables = assigned_in(id).variables;

  Probe probe{id, counter, iterations()};
  probe.iteration =
      t_.symbol({Role::Iteration, {0, counter && counter->advances ? counter->most_trips(t_) : kEndless}});
  std::vector<Term> self = trace_.block;
  self.push_back(trace_.thread);
  std::vector<size_t> slots;
  for (const OpId variable : variables) {
    const ir::Type type = function_[variable].type;
    slots.push_back(variables_.at(variable).index);
    const Term placeholder = t_.apply(t_.declare({Role::Placeholder, range_of(type)}), self);
    probe.variables.push_back(
        {type, range_of(type), std::exchange(state_.variables[slots.back()], placeholder), placeholder});
  }
  // A counted loop that changes nothing relevant and has no way out needs no probe.
  bool exits = false;
  ir::walk(function_, op.body(), [&](OpId inner) {
    exits |= function_[inner].kind == OpKind::Exit;
    probe.arrives |= function_[inner].kind == OpKind::Arrive;
  });
  const bool was_probing = std::exchange(probing_, true);
  state_.condition = t_.boolean(true);
  if (exits || !variables.empty()) run_iteration(id, probe.iteration, counter);
  probing_ = was_probing;
  probe.finishes = state_.condition;
  std::vector<Term> updates;
  for (size_t i = 0; i < slots.size(); i++)
    updates.push_back(probe.variables[i].next = state_.variables[slots[i]]);

  state_ = entry;
  const LoopSummary summary(
      t_, trace_, recurrences_, std::move(probe), [&](Term claim) { return proves(claim, Effort::Quick); },
      guess_invariants_);

  // Turns a term of the iteration that was run into one of the last iteration.
  std::function<Term(Term)> at_last = [&](Term term) { return summary.closed(term, summary.last()); };
  if (!probing_) {
    jumps_.resize(earlier_jumps);
    const FactId outer_facts = facts_;
    const Term k =
        t_.symbol({Role::Iteration, {0, std::max<Wide>(summary.most_iterations() - 1, 0)}, "", id});
    narrow(summary.most_iterations() == 0 ? t_.boolean(false) : summary.begins(k));
    assume(summary.facts_within(k));
    for (size_t i = 0; i < slots.size(); i++) {
      state_.variables[slots[i]] = summary.head(i, k);
      // A closed form that may overflow does so in the operation that updates the variable.
      const auto update = std::ranges::find(trace_.overflows, updates[i], &Overflow::term);
      if (update == trace_.overflows.end()) continue;
      if (const auto listed = summary.first_overflow(i)) {
        trace_.listed_overflows.push_back({update->op, k, listed->from, listed->exact});
      } else {
        trace_.overflows.push_back({update->op, state_.variables[slots[i]]});
      }
    }
    const LoopId loop{static_cast<int32_t>(trace_.loops.size())};
    run_iteration(id, k, counter);
    Loop& traced = trace_.loops[loop];
    traced.entry = entry.condition;
    traced.calls = context_->calls.size();
    if (summary.may_be_endless()) {
      for (const LoopId outer : context_->loops) trace_.loops[outer].may_stall = true;
    }
    if (counter) traced.counter = counter->value(t_, k);
    traced.last = summary.last();
    traced.is_left = summary.breaks() ? summary.admits(summary.last()) : t_.boolean(false);
    if (!summary.breaks()) traced.admits = summary.admits(k);
    facts_ = outer_facts;
    at_last = [&, k](Term term) { return substitute(t_, term, k, summary.last()); };
  }

  const Term admitted = summary.admits(summary.last());
  for (Jump& jump : std::span(jumps_).subspan(earlier_jumps)) {
    jump.state.condition = t_.all({entry.condition, admitted, at_last(jump.state.condition)});
    jump.state.variables.resize(entry.variables.size());
    for (Term& variable : jump.state.variables) variable = at_last(variable);
  }
  const bool has_jumps = jumps_.size() > earlier_jumps;
  std::vector<State> ends = take_jumps(id, earlier_jumps);
  state_ = entry;
  assume(summary.facts_after());
  if (counter) {
    for (size_t i = 0; i < slots.size(); i++) state_.variables[slots[i]] = summary.final_value(i);
    if (has_jumps) narrow(t_.negation(admitted));
    ends.push_back(state_);
  }
  join(std::move(ends), entry.condition, jumps_.size() == earlier_jumps);
  for (const OpId array : assigned_in(id).arrays) renew(array, -1 - id.index);
}

}  // namespace safecuda::checker
