// When latches order two accesses.
//
// No seat is taken twice, so a row is filled only once each of its seats is taken. If whoever takes some one
// seat does that after an access, the row *awaits* the access, and so does all that its filler does
// afterwards. The advisor names the seats. Nothing is claimed of what a thread will go on to do, so it may as
// well never arrive.
#include "checker/prove/proofs.h"
#include "checker/prove/races/hazards.h"

namespace safecuda::checker {
namespace {

constexpr Apart kAnyTwo{.block = true, .iterations = true};

// The second thread makes the arrival, and takes a seat of that row from `first` on and before `end`.
Term takes_one_of(const Analysis& a, const Arrival& arrival, const std::vector<Term>& row, Term first,
                  Term end) {
  Terms& t = a.terms;
  const auto theirs = [&](Term term) { return a.threads.second(term, kAnyTwo); };
  std::vector<Term> parts{theirs(arrival.place.at.condition), theirs(arrival.takes),
                          t.lt(theirs(arrival.seat), end), t.lt(first, theirs(arrival.end))};
  for (size_t d = 0; d < row.size(); d++) parts.push_back(t.eq(row[d], theirs(arrival.row[d])));
  return t.all(parts);
}

// The first thread's point comes before the second's in the program, and the threads are `together` at one of
// the points or else meet at a barrier between.
Term precedes(const Analysis& a, const Point& first, const Point& second, Term together,
              const Barriers& barriers) {
  Terms& t = a.terms;
  const Access early{.at = first, .array = {}, .storage = {}, .coordinates = {}};
  const Access late{.at = second, .array = {}, .storage = {}, .coordinates = {}};
  // To arrivals of whole blocks, a block's barriers add nothing but new questions.
  const auto meet = [&](size_t depth, bool carried) {
    if (!a.trace.has_narrow_arrivals && a.function.plan.cluster_size == 1 && !a.function.plan.cooperative)
      return together;
    return t.any({together, ordering(a, {&early, &late, depth, carried, true}, barriers)});
  };
  size_t depth = common_depth(first, second);
  Term holds = first.position < second.position ? meet(depth, false) : t.boolean(false);
  while (depth-- > 0) {
    const Term mine = a.trace.loops[first.context->loops[depth]].iteration;
    const Term theirs = a.threads.second(mine, kAnyTwo);
    holds = t.any({t.all({t.lt(mine, theirs), meet(depth, true)}), t.all({t.eq(mine, theirs), holds})});
  }
  return holds;
}

// The row of one of the first thread's seats has been filled before the second thread's point.
Term follows_filling(const Analysis& a, const std::vector<Seat>& seats, const Point& second,
                     const Barriers& barriers) {
  Terms& t = a.terms;
  std::vector<Term> ways;
  for (const Seat& seat : seats) {
    for (const Arrival& arrival : a.trace.arrivals) {
      if (arrival.latch != seat.arrival->latch) continue;
      // If this operation fills the row, the filler's first thread can stand in for the first.
      Rewriter as_filler(t, kThread | kBlock | kIteration);
      for (size_t i = 1; i < arrival.run.size(); i++)
        as_filler.replace(i == 1 ? a.trace.thread : arrival.run[i], arrival.filler_of(t, i, seat.row));
      const Term together = a.threads.first_holds_second(arrival.place.group, kAnyTwo);
      ways.push_back(t.all({seat.condition, t.eq(arrival.filler_of(t, 0, seat.row), arrival.run[0]),
                            as_filler(precedes(a, arrival.place.at, second, together, barriers))}));
    }
  }
  return t.any(std::move(ways));
}

// Whoever takes the seat does so after the first thread's point, perhaps by way of the rows that are `known`
// to.
bool awaits(const Analysis& a, const Seat& seat, const Point& first, const std::vector<Seat>& known,
            const Barriers& barriers) {
  Terms& t = a.terms;
  return std::ranges::all_of(a.trace.arrivals, [&](const Arrival& arrival) {
    if (arrival.latch != seat.arrival->latch) return true;
    const Point& second = arrival.place.at;
    const Term together = a.threads.second_holds_first(arrival.place.group, kAnyTwo);
    const Term early =
        t.all({seat.condition, takes_one_of(a, arrival, seat.row, seat.number, t.add(seat.number, 1)),
               t.negation(precedes(a, first, second, together, barriers)),
               t.negation(follows_filling(a, known, second, barriers))});
    return rules_out(a, {early, a.threads.facts(first, second, kAnyTwo), Topic::Meeting, kAnyTwo});
  });
}

}  // namespace

void prove_seats(const Analysis& a) {
  Terms& t = a.terms;
  for (const Arrival& second : a.trace.arrivals) {
    const Point& at = second.place.at;
    const std::vector<Term> operands = a.trace.values_of(ir::Operands(a.function[at.op].operands).subspan(1));
    // A front end's own obligations have better words for this.
    if (a.failures.empty()) require(a, claim::Plain::Converges, at, divergence(a, second.place, operands));
    for (const Arrival& first : std::span(a.trace.arrivals.data(), &second + 1)) {
      if (first.latch != second.latch) continue;
      Term are_one = t.boolean(&first == &second);
      for (const Term part : first.run) are_one = t.all({are_one, a.threads.same(part, kAnyTwo)});
      Term clash = t.all({first.place.at.condition, first.takes, t.negation(are_one),
                          takes_one_of(a, second, first.row, first.seat, first.end)});
      if (first.seats != a.threads.second(second.seats, kAnyTwo)) clash = t.boolean(true);
      const Question question{clash, a.threads.facts(first.place.at, at, kAnyTwo), Topic::Meeting, kAnyTwo};
      if (!require(a, claim::SeatsDiffer{&first, &second}, at, question)) break;
    }
  }
}

Term Hazards::latch_leads(const Access& first, const Access& second, const Barriers& barriers) {
  std::vector<Seat> seats;
  for (Seat& seat : a_.advisor.guess_seats(a_, first, second)) {
    seat.condition =
        t_.all({seat.condition, t_.not_negative(seat.number), t_.lt(seat.number, seat.arrival->seats)});
    if (has_failed_ || awaits(a_, seat, first.at, seats, barriers)) seats.push_back(std::move(seat));
  }
  return follows_filling(a_, seats, second.at, barriers);
}

// A latch may put the second access first. Not so where other proofs count on the program's order: in shared
// memory, and around an atomic whose result is followed. Bytes pass to another use only at barriers.
Term Hazards::ordering_by_latches(const Hazard& hazard, const Barriers& barriers) {
  if (a_.trace.arrivals.empty() || is_reuse(hazard) || hazard.is_with_clearing()) return t_.boolean(false);
  const Access& first = *hazard.first;
  const Access& second = *hazard.second;
  const auto is_followed = [&](const Access& access) {
    return access.atomic && a_.trace.values[access.at.op.index];
  };
  const bool keeps_order = first.offset || is_followed(first) || is_followed(second);
  Term ordered = latch_leads(first, second, barriers);
  if (!keeps_order) ordered = t_.any({ordered, a_.threads.swapped(latch_leads(second, first, barriers))});
  for (const Term index : hazard.across_blocks ? std::vector<Term>{} : a_.trace.block)
    ordered = substitute(t_, ordered, a_.threads.second(index, kAnyTwo), index);
  return ordered;
}

}  // namespace safecuda::checker
