// Checks the guesses about a loop: where it ends, and what holds of its variables with no closed form.
#include "checker/logic/rewrite.h"
#include "checker/trace/loop_summary.h"

namespace safecuda::checker {

// A test such as `j != n` fails in just one iteration, so it bounds nothing until that one is named.
void LoopSummary::find_end(const std::vector<Term>& guesses) {
  if (last_ && t_.value_of(last_)) return;  // One from a Table is a long chain of choices.
  const Term k = probe_.iteration;
  const Term most = t_.constant(t_.range(k).high);
  for (const Term guess : guesses) {
    const Term end = t_.min(t_.max(guess, t_.constant(0)), most);
    if (varies(end) || !proves_(t_.implies(at(goes_on(), end), t_.eq(end, most)))) continue;
    if (proves_(t_.implies(t_.lt(k, end), goes_on()))) {
      last_ = end;
      return;
    }
    ranges_ = t_.all({ranges_, t_.le(k, end)});
  }
}

// Keeps those that hold at the start, and then support each other.
void LoopSummary::find_invariants(const std::vector<Term>& guesses) {
  const Term k = probe_.iteration;
  Rewriter at_start(t_, kPlaceholder | kIteration);
  Rewriter at_next(t_, kPlaceholder | kIteration);
  at_start.replace(k, t_.constant(0));
  at_next.replace(k, t_.add(k, 1));
  for (const Carried& variable : probe_.variables) {
    at_start.replace(variable.placeholder, variable.start);
    at_next.replace(variable.placeholder, variable.next);
  }

  std::vector<Term> first_values;
  for (size_t i = 0; i < forms_.size(); i++) {
    if (forms_[i].opaque && ir::is_integer(probe_.variables[i].type))
      first_values.push_back(t_.eq(at(forms_[i].always, t_.constant(0)), probe_.variables[i].start));
  }
  const auto is_opaque = [&](Term leaf) {
    const std::optional<size_t> own = variable_of(leaf);
    return !own || (forms_[*own].opaque && leaf == probe_.variables[*own].placeholder);
  };
  std::vector<Term> kept;
  for (const Term candidate : guesses) {
    if (std::ranges::all_of(applications(t_, candidate, kPlaceholder), is_opaque) &&
        proves_(at_start(candidate)))
      kept.push_back(candidate);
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
