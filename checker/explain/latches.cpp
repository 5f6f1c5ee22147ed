// The words for a seat that is taken twice, and for a race that a latch was meant to prevent.
#include <fmt/format.h>

#include "checker/explain/words.h"

namespace safecuda::checker {
namespace {

// "block 2", or "block 2, threads 32 to 63".
std::string group_named(const Analysis& a, const Arrival& arrival, Witness& witness,
                        const std::function<Term(Term)>& own) {
  const SymbolicGroup& group = arrival.place.group;
  std::string block = fmt::format("block {}", witness.value(own(a.trace.block_id)));
  if (group.unit != ir::Unit::Thread) return block;
  const Wide first = witness.value(own(group.first));
  const Wide last = first + witness.value(own(group.size)) - 1;
  const std::string threads =
      first == last ? fmt::format("thread {}", first) : fmt::format("threads {} to {}", first, last);
  return a.trace.block.empty() ? threads : fmt::format("{}, {}", block, threads);
}

// The arrival whose result decides whether a thread makes the access, and the last if there are several.
const Arrival* tested_by(const Analysis& a, const Access& access) {
  const Arrival* found = nullptr;
  for (const Arrival& arrival : a.trace.arrivals) {
    const Term names_it = a.terms.eq(arrival.filler_of(a.terms, 0, arrival.row), arrival.run[0]);
    if (std::ranges::count(a.terms.conjuncts(access.at.condition), names_it) > 0) found = &arrival;
  }
  return found;
}

}  // namespace

Diagnostic describe(const Analysis& a, Failure& failure, const claim::SeatsDiffer& claim) {
  const auto& [first, second] = claim;
  const std::string& latch = a.function[first->latch].info<ir::Named>().name;
  const Span earlier = a.function[first->place.at.op].span;
  Diagnostic error{.code = Code::Race, .span = a.function[second->place.at.op].span};
  Witness witness(a, failure.question, failure.model);
  if (!witness) {
    error.code = failure.is_past_limit ? Code::Limit : Code::Unproved;
    error.message = fmt::format("the checker cannot rule out that two arrivals take one seat of `{}`", latch);
    error.remarks = {
        "the solver gave up on the seats' numbers: simplify them, or bound the sizes with `requires`"};
    if (first != second) error.notes.push_back({earlier, "the other arrival"});
    return error;
  }
  const auto theirs = [&](Term term) {
    return a.threads.second(term, failure.question.apart.value_or(Apart{}));
  };
  std::string seat = latch;
  for (const Term index : first->row) seat += fmt::format("[{}]", witness.value(index));
  seat += fmt::format("[{}]", std::max(witness.value(first->seat), witness.value(theirs(second->seat))));
  const std::string one = group_named(a, *first, witness, std::identity());
  const std::string other = group_named(a, *second, witness, theirs);
  error.message = fmt::format("two arrivals may take the seat {}", seat);
  error.label =
      fmt::format("taken by {}{}", other, one == other && first == second ? ", in another iteration" : "");
  error.notes.push_back({earlier, "taken by " + one});
  error.remarks = {
      one == other ? "a latch is never emptied within a launch: give each arrival a seat or a row of its own"
                   : "the row could fill before all have arrived: give each group its own seats"};
  witness.illustrate(error);
  if (error.example) error.example->touches.front().span = earlier;
  return error;
}

std::string fix_for_latches(const Analysis& a, const Hazard& hazard, Witness& witness) {
  const Arrival* const after_first = tested_by(a, *hazard.first);
  const Arrival* const after_second = tested_by(a, *hazard.second);
  if (after_first && after_first == after_second && !hazard.across_blocks) {
    const SymbolicGroup& filler = after_first->place.group;
    // The latch has no part in a race among the filler's own threads.
    if (witness.holds(a.threads.first_holds_second(filler, hazard.apart())) &&
        witness.holds(a.threads.same_iterations(after_first->place.at, hazard.apart())))
      return {};
  }
  if (after_first && after_second) {
    return after_first->latch == after_second->latch
               ? "the groups that fill different rows are not ordered: give each row its own elements"
               : "filling a row orders a group only after that row's arrivals, and one of these precedes "
                 "none";
  }
  if (!after_first && !after_second) {
    const auto is_between = [&](const Arrival& arrival) {
      return hazard.first->at.position < arrival.place.at.position &&
             arrival.place.at.position < hazard.second->at.position;
    };
    if (!hazard.across_blocks || std::ranges::none_of(a.trace.arrivals, is_between)) return {};
    return "an arrival orders nothing for its own group unless it gives true: let the whole group call it, "
           "and do this under `if (arrive(...))`. A flag in memory does not count";
  }
  const Arrival& filling = after_second ? *after_second : *after_first;
  const Access& other = after_second ? *hazard.first : *hazard.second;
  const std::string& latch = a.function[filling.latch].info<ir::Named>().name;
  const auto follows = [&](const Arrival& arrival) {
    return arrival.place.at.position > other.at.position || common_depth(arrival.place.at, other.at) > 0;
  };
  if (std::ranges::none_of(a.trace.arrivals, follows))
    return fmt::format(
        "`{}` orders only what a group does before it takes a seat, so `arrive` after this access", latch);
  const SymbolicGroup& group = filling.place.group;
  const auto own = [&](Term term) { return after_second ? term : a.threads.second(term, hazard.apart()); };
  if (group.unit == ir::Unit::Thread &&
      !witness.holds(own(a.terms.all({filling.place.at.condition, filling.takes})))) {
    return fmt::format(
        "`{}` orders only the threads that arrive: let the whole group call `arrive`, or put a barrier "
        "before the arrival",
        latch);
  }
  return fmt::format(
      "the filler of a row of `{}` follows only the groups that take a seat of that row, and this "
      "one may take none after its access",
      latch);
}

}  // namespace safecuda::checker
