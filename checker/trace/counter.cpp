// The closed forms of a counted loop.
#include "checker/trace/loop_summary.h"

namespace safecuda::checker {

Term Counter::value(Terms& terms, Term iteration) const {
  const Term exact = terms.add(start, terms.scale(terms.mul(iteration, step), down ? -1 : 1));
  if (advances) return exact;
  return terms.choice(terms.lt(terms.constant(0), step), exact, terms.wrap(Kind::Wrap, exact, type));
}

Term Counter::admits(Terms& terms, Term iteration) const {
  const Term now = value(terms, iteration);
  const Term room = down ? terms.sub(now, bound) : terms.sub(bound, now);
  return terms.not_negative(terms.add(room, inclusive ? 0 : -1));
}

Term Counter::trips(Terms& terms) const {
  const Term room = terms.add(down ? terms.sub(start, bound) : terms.sub(bound, start), inclusive ? 1 : 0);
  return terms.quotient(terms.add(terms.max(room, terms.constant(0)), terms.add(step, -1)), step);
}

Wide Counter::most_trips(const Terms& terms) const {
  const Wide low = std::max(terms.range(down ? bound : start).low, ir::min_of(type));
  const Wide high = std::min(terms.range(down ? start : bound).high, ir::max_of(type));
  const Wide least_step = std::max<Wide>(terms.range(step).low, 1);
  return (std::max<Wide>(high - low + (inclusive ? 1 : 0), 0) + least_step - 1) / least_step;
}

}  // namespace safecuda::checker
