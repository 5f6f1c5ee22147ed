// Bounds on the loop variables that have no closed form: guess a few, and keep those that support each other.
#include "checker/logic/rewrite.h"
#include "checker/trace/loop_summary.h"

namespace safecuda::checker {

// Over the variable's placeholder and the probe's iteration.
std::vector<Term> LoopSummary::candidate_invariants(size_t variable) const {
  const Term x = probe_.variables[variable].placeholder;
  const Term start = probe_.variables[variable].start;
  const Term k = probe_.iteration;
  std::vector<Term> candidates{t_.le(start, x), t_.le(x, start), t_.not_negative(x),
                               t_.le(x, t_.add(start, k))};
  if (const auto& counter = probe_.counter) {
    // As the index of the best element so far is.
    const auto [low, high] = counter->rule.in_order(counter->start, counter->bound);
    const bool stays_below =
        counter->rule.test() == ir::OpKind::Lt && counter->rule.advance() == ir::OpKind::Add;
    const Term top = stays_below ? t_.lt(x, high) : t_.le(x, high);
    candidates.push_back(t_.any({t_.eq(x, start), t_.all({t_.le(low, x), top})}));
  }
  // As a place in a heap is.
  for (const Term size : applications(t_, probe_.finishes, kParameter)) {
    if (t_[t_[size].leaf()].role == Role::Parameter && contains(t_, probe_.finishes, x))
      candidates.push_back(t_.lt(x, size));
  }
  // As the ends of a binary search are.
  for (const Carried& other : probe_.variables) {
    if (other.placeholder != x && other.type == probe_.variables[variable].type &&
        contains(t_, probe_.finishes, other.placeholder) && contains(t_, probe_.finishes, x)) {
      candidates.push_back(t_.le(x, other.placeholder));
    }
  }
  return candidates;
}

void LoopSummary::find_invariants() {
  const Term k = probe_.iteration;
  Rewriter at_start(t_, kPlaceholder | kIteration);
  Rewriter at_next(t_, kPlaceholder | kIteration);
  at_start.replace(k, t_.constant(0));
  at_next.replace(k, t_.add(k, 1));
  for (const Carried& variable : probe_.variables) {
    at_start.replace(variable.placeholder, variable.start);
    at_next.replace(variable.placeholder, variable.next);
  }

  std::vector<Term> kept;
  std::vector<Term> first_values;
  for (size_t i = 0; i < forms_.size(); i++) {
    if (!forms_[i].opaque || !ir::is_integer(probe_.variables[i].type)) continue;
    first_values.push_back(t_.eq(at(forms_[i].always, t_.constant(0)), probe_.variables[i].start));
    for (const Term candidate : candidate_invariants(i)) {
      const auto is_opaque = [&](Term leaf) {
        return !variable_of(leaf) || forms_[*variable_of(leaf)].opaque;
      };
      if (std::ranges::all_of(applications(t_, candidate, kPlaceholder), is_opaque) &&
          proves_(at_start(candidate))) {
        kept.push_back(candidate);
      }
    }
  }
  for (bool settled = kept.empty(); !settled;) {
    const Term assumed =
        t_.all({closed(t_.all(kept), k), ranges_, goes_on(), t_.lt(k, t_.constant(t_.range(k).high))});
    settled = std::erase_if(kept, [&](Term candidate) {
                return !proves_(t_.implies(assumed, closed(at_next(candidate), k)));
              }) == 0;
  }
  invariants_ = t_.all({closed(t_.all(kept), k), t_.all(first_values)});
}

}  // namespace safecuda::checker
