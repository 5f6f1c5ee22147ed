#include "checker/prove/pipelines/counts.h"

#include <algorithm>

namespace safecuda::checker {

Counts::Counts(const Analysis& analysis, const Network& network, Guards guards)
    : a_(analysis),
      t_(analysis.terms),
      root_(analysis.trace.rings.at(network.rings[0]).at),
      facts_(analysis.trace.facts_at(root_.facts)),
      series_(analysis, guards) {
  for (const Endpoint& end : network.ends) {
    std::vector<const SlotUse*>& own = uses_[&end];
    for (const SlotUse& use : a_.trace.slot_uses) {
      if (std::ranges::count(end.uses, use.at.op) > 0) own.push_back(&use);
    }
  }
}

// The term as the group's first thread holds it. The thread's own symbol then names the declaring group.
Term Counts::in(ThreadRange group, Term term) {
  const auto [known, is_new] = first_threads_.try_emplace(group.first, t_, kThread);
  if (is_new) {
    const SymbolicGroup& owner = a_.trace.scopes[root_.context->scope].group;
    known->second.replace(a_.trace.thread,
                          t_.add(owner.unit == ir::Unit::Thread ? owner.first : t_.constant(0), group.first));
  }
  return known->second(term);
}

// Whether the point is past every way out of the iteration.
bool Counts::must_finish(const Loop& loop, const Point& point) {
  return t_.is(t_.without(t_.without(loop.latch, loop.top), point.condition), true);
}

Term Counts::reaches(ThreadRange group, const Point& point) {
  std::vector<Term> parts{point.condition};
  for (FactId fact = point.facts; fact; fact = a_.trace.facts[fact].previous) {
    const Term claim = a_.trace.facts[fact].claim;
    if (!root_.facts || fact > root_.facts || t_.has(claim, kThread)) parts.push_back(claim);
  }
  std::vector<Term> lemmas;
  for (const LoopId id : point.context->loops) {
    const Loop& loop = a_.trace.loops[id];
    // The header says as much, but with a product.
    const bool finishes = t_.is(loop.is_left, false) || must_finish(loop, point);
    parts.push_back(t_.le(t_.add(loop.iteration, finishes ? 1 : 0), loop.last));
    const auto [first, last] = lemmas_.equal_range({group.first, id});
    for (auto lemma = first; lemma != last; ++lemma) lemmas.push_back(lemma->second);
  }
  return t_.all({in(group, t_.all(parts)), t_.all(lemmas)});
}

Term Counts::before(const Endpoint& end, const Point& point) {
  return count(end, uses_of(end), a_.trace.rings.at(end.ring).at.context->loops.size(), point.condition,
               &point);
}

Term Counts::count(const Endpoint& end, Uses uses, size_t depth, Term known, const Point* until) {
  std::vector<Term> addends;
  add_uses(end, uses, depth, known, until, addends);
  return t_.total(addends);
}

// The uses share their outermost `depth` loops, and this counts within one iteration of those.
void Counts::add_uses(const Endpoint& end, Uses uses, size_t depth, Term known, const Point* until,
                      std::vector<Term>& addends) {
  const auto loop_of = [&](const Point& point) {
    return depth < point.context->loops.size() ? point.context->loops[depth] : LoopId{};
  };
  while (!uses.empty()) {
    const SlotUse& first = *uses[0];
    const LoopId id = loop_of(first.at);
    size_t count = 1;
    while (id && count < uses.size() && loop_of(uses[count]->at) == id) count++;
    const Uses together = uses.first(count);
    uses = uses.subspan(count);
    if (id && until && loop_of(*until) == id) {
      addends.push_back(series_.at(sum_over(end, together, depth), a_.trace.loops[id].iteration));
      return add_uses(end, together, depth + 1, known, until, addends);
    }
    if (until && first.end > until->position) return;
    const Term runs = in(end.group, t_.without(id ? a_.trace.loops[id].entry : first.at.condition, known));
    addends.push_back(
        t_.choice(runs, id ? whole_loop(end, together, depth) : t_.constant(1), t_.constant(0)));
  }
}

Term Counts::sum_over(const Endpoint& end, Uses uses, size_t depth) {
  const std::vector<LoopId>& loops = uses[0]->at.context->loops;
  if (const auto known = sums_.find({&end, loops[depth]}); known != sums_.end()) return known->second;
  const Loop& loop = a_.trace.loops[loops[depth]];
  const Term trips = in(end.group, loop.last);
  const Point latch{{}, 0, loop.latch, loop.latch_facts, root_.context};
  std::vector<Term> outer = a_.trace.iterations(*uses[0]->at.context);
  outer.resize(depth);
  const Iterations iterations{
      loop.iteration,
      outer,
      t_.all({is_declared(), reaches(end.group, latch), t_.lt(loop.iteration, trips)}),
      facts_,
      loop.admits ? in(end.group, loop.admits) : Term{},
      trips,
      loop.counter ? in(end.group, loop.counter) : Term{}};
  std::vector<Term> addends;
  add_uses(end, uses, depth + 1, loop.latch, nullptr, addends);
  const Series::Sum sum = series_.sum(addends, iterations);
  lemmas_.emplace(std::pair{end.group.first, loops[depth]}, sum.lemma);
  return sums_[{&end, loops[depth]}] = sum.value;
}

// The finished iterations, and the part of one that a jump cuts short.
Term Counts::whole_loop(const Endpoint& end, Uses uses, size_t depth) {
  const Loop& loop = a_.trace.loops[uses[0]->at.context->loops[depth]];
  const Term last = in(end.group, loop.last);
  const Term finished = series_.at(sum_over(end, uses, depth), last);
  if (t_.is(loop.is_left, false)) return finished;
  // A use that needs the iteration to finish has no part in it.
  std::vector<const SlotUse*> early(uses.begin(), uses.end());
  std::erase_if(early, [&](const SlotUse* use) { return must_finish(loop, use->at); });
  if (early.empty()) return finished;
  const Term part = substitute(t_, count(end, uses, depth + 1, loop.top, nullptr), loop.iteration, last);
  return t_.add(finished, t_.choice(in(end.group, loop.is_left), part, t_.constant(0)));
}

}  // namespace safecuda::checker
