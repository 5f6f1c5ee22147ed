#include "checker/prove/races/latches.h"

#include "checker/prove/proofs.h"
#include "checker/prove/races/hazards.h"

namespace safecuda::checker {
namespace {

// The second thread makes the arrival, and takes one of the `count` seats from `first` on in that row.
Term takes_one_of(const Analysis& a, const Arrival& arrival, const std::vector<Term>& row, Term first,
                  Term count) {
  Terms& t = a.terms;
  const auto theirs = [&](Term term) { return a.threads.second(term, kAnyTwo); };
  std::vector<Term> parts{theirs(arrival.place.at.condition), theirs(arrival.takes),
                          t.lt(theirs(arrival.seat), t.add(first, count)),
                          t.lt(first, theirs(t.add(arrival.seat, arrival.count)))};
  for (size_t d = 0; d < row.size(); d++) parts.push_back(t.eq(row[d], theirs(arrival.row[d])));
  return t.all(parts);
}

}  // namespace

void prove_seats(const Analysis& a) {
  Terms& t = a.terms;
  for (const Arrival& second : a.trace.arrivals) {
    const ir::Operands operands = ir::Operands(a.function[second.place.at.op].operands).subspan(1);
    // A front end's own obligations have better words for this.
    if (a.failures.empty())
      require(a, claim::Plain::Converges, second.place.at,
              divergence(a, second.place, a.trace.values_of(operands)));
    for (const Arrival& first : std::span(a.trace.arrivals.data(), &second + 1)) {
      if (first.latch != second.latch) continue;
      Term are_one = t.boolean(&first == &second);
      for (const Term part : first.run) are_one = t.all({are_one, a.threads.same(part, kAnyTwo)});
      const Term clash = t.all({first.place.at.condition, first.takes, t.negation(are_one),
                                takes_one_of(a, second, first.row, first.seat, first.count)});
      const bool sizes_differ = first.seats != a.threads.second(second.seats, kAnyTwo);
      const Question question{t.any({clash, t.boolean(sizes_differ)}),
                              a.threads.facts(first.place.at, second.place.at, kAnyTwo), Topic::Meeting,
                              kAnyTwo};
      if (!require(a, claim::SeatsDiffer{&first, &second}, second.place.at, question)) break;
    }
  }
}

// The first thread's point comes before the second's in the program, and the threads are `together` at one of
// the points or else meet at a barrier between.
Term LatchOrder::precedes(const Point& first, const Point& second, Term together, const Barriers& barriers) {
  const Access early{.at = first, .array = {}, .storage = {}, .coordinates = {}};
  const Access late{.at = second, .array = {}, .storage = {}, .coordinates = {}};
  const auto meet = [&](size_t depth, bool carried) {
    return t_.any({together, ordering(a_, {&early, &late, depth, carried, true}, barriers)});
  };
  size_t depth = common_depth(first, second);
  Term holds = first.position < second.position ? meet(depth, false) : t_.boolean(false);
  while (depth-- > 0) {
    const Term mine = a_.trace.loops[first.context->loops[depth]].iteration;
    holds = t_.any(
        {t_.all({t_.lt(mine, theirs(mine)), meet(depth, true)}), t_.all({t_.eq(mine, theirs(mine)), holds})});
  }
  return holds;
}

// The row of one of the first thread's seats has been filled before the second thread's point.
Term LatchOrder::follows_filling(const std::vector<Seat>& seats, const Point& second,
                                 const Barriers& barriers) {
  std::vector<Term> ways;
  for (const Seat& seat : seats) {
    for (const Arrival& arrival : a_.trace.arrivals) {
      if (arrival.latch != seat.arrival->latch) continue;
      // If this operation fills the row, the filler's first thread can stand in for the first.
      Rewriter as_filler(t_, kThread | kBlock | kIteration);
      for (size_t i = 1; i < arrival.run.size(); i++)
        as_filler.replace(i == 1 ? a_.trace.thread : arrival.run[i], arrival.filler_of(t_, i, seat.row));
      const Term together = a_.threads.first_holds_second(arrival.place.group, kAnyTwo);
      ways.push_back(t_.all({seat.condition, t_.eq(arrival.filler_of(t_, 0, seat.row), arrival.run[0]),
                             as_filler(precedes(arrival.place.at, second, together, barriers))}));
    }
  }
  return t_.any(std::move(ways));
}

// Whoever takes the seat does so after the first thread's point, perhaps by way of the rows that are `known`
// to.
bool LatchOrder::awaits(const Seat& seat, const Point& first, const std::vector<Seat>& known,
                        const Barriers& barriers) {
  return std::ranges::all_of(a_.trace.arrivals, [&](const Arrival& arrival) {
    if (arrival.latch != seat.arrival->latch) return true;
    const Point& second = arrival.place.at;
    const Term together = a_.threads.second_holds_first(arrival.place.group, kAnyTwo);
    const Term is_after =
        t_.any({precedes(first, second, together, barriers), follows_filling(known, second, barriers)});
    const Term takes_it = takes_one_of(a_, arrival, seat.row, seat.number, t_.constant(1));
    return rules_out(a_, {t_.all({seat.condition, takes_it, t_.negation(is_after)}),
                          a_.threads.facts(first, second, kAnyTwo), Topic::Meeting, kAnyTwo});
  });
}

Term LatchOrder::leads(const Access& first, const Access& second, Barriers barriers) {
  // Two ways to spare the solver. Only a thread that has tested an arrival's result can know of a filler,
  const auto names_filler = [&](Term leaf) { return is_filler(a_.trace, t_[leaf].leaf()); };
  if (std::ranges::none_of(applications(t_, second.at.condition, kData), names_filler))
    return t_.boolean(false);
  // and to arrivals of whole blocks, a block's barriers add nothing.
  const auto is_narrow = [](const Arrival& arrival) { return arrival.place.group.unit == ir::Unit::Thread; };
  if (std::ranges::none_of(a_.trace.arrivals, is_narrow)) {
    std::erase_if(barriers, [&](const Barrier& barrier) {
      const SymbolicGroup& group = barrier.place->group;
      return group.unit == ir::Unit::Thread || (group.size && t_.value_of(group.size) == Wide{1});
    });
  }

  std::vector<Seat> seats;
  for (Seat& seat : a_.advisor.guess_seats(a_, first)) {
    seat.condition =
        t_.all({seat.condition, t_.not_negative(seat.number), t_.lt(seat.number, seat.arrival->seats)});
    if (has_failed_ || awaits(seat, first.at, seats, barriers)) seats.push_back(std::move(seat));
  }
  return follows_filling(seats, second.at, barriers);
}

}  // namespace safecuda::checker
