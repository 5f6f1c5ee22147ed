// Guesses bounds on a loop variable that has no closed form.
#include "checker/place/place.h"

namespace safecuda::checker {

std::vector<Term> guess_invariants(Terms& t, const Probe& probe, const Carried& variable) {
  const Term x = variable.placeholder;
  const Term start = variable.start;
  std::vector<Term> guesses{t.le(start, x), t.le(x, start), t.not_negative(x),
                            t.le(x, t.add(start, probe.iteration))};
  if (const auto& counter = probe.counter) {
    // As the index of the best element so far is.
    const auto [low, high] = counter->rule.in_order(counter->start, counter->bound);
    const bool stays_below =
        counter->rule.test() == ir::OpKind::Lt && counter->rule.advance() == ir::OpKind::Add;
    const Term top = stays_below ? t.lt(x, high) : t.le(x, high);
    guesses.push_back(t.any({t.eq(x, start), t.all({t.le(low, x), top})}));
  }
  if (!contains(t, probe.finishes, x)) return guesses;
  // As a place in a heap is.
  for (const Term size : applications(t, probe.finishes, kParameter)) {
    if (t[t[size].leaf()].role == Role::Parameter) guesses.push_back(t.lt(x, size));
  }
  // As the ends of a binary search are.
  for (const Carried& other : probe.variables) {
    if (other.placeholder != x && other.type == variable.type &&
        contains(t, probe.finishes, other.placeholder))
      guesses.push_back(t.le(x, other.placeholder));
  }
  return guesses;
}

}  // namespace safecuda::checker
