// The search for examples of a fault.
#pragma once

#include "checker/prove/analysis.h"

namespace safecuda::checker {

// These are as in Advisor.
bool can_run(const Analysis& analysis);
std::optional<Model> pin_factors(Terms& terms, Term formula, Model near_miss, const LinearSolve& solve);
std::optional<Occasion> review_example(const Analysis& analysis, Term formula, Model& model, int round);
std::optional<Model> convincing_example(const Analysis& analysis, const Question& question);
Term refutation(const Analysis& analysis, const Obligation& check, const Question& fails);

// As `pin_factors`, but it starts from a model in which it lets just the leaf change.
std::optional<Model> vary_factor(Terms& terms, Term formula, Model& model, Term leaf,
                                 const LinearSolve& solve);

// An equivalent formula. The solver is slow over wraps within wraps, and over a number that is taken apart
// and put together again.
Term with_plain_wraps(Terms& t, Term formula);

// The arrays with facts have room for their other elements, beside those that the formula loads.
Term room_for_elements(Terms& terms, Term formula);

// Whether a load from an array with facts is clipped or skipped, so that an example's value for it means
// nothing.
bool misses_its_array(const Terms& terms, Term load, Model& model);

// A condition without data that implies this one, or if not `wanted` is implied by it.
Term whatever_the_data(Terms& t, Term condition, bool wanted);

// Whether an example may give the term a value that no run does, by choosing a loop's variable or what a
// slot holds.
bool has_untracked_value(const Analysis& analysis, Term term);

// The formula with such loops written out, for runs in which they end early. So it may lose models, and is
// of no use in a proof.
Term in_first_trips(const Analysis& analysis, Term formula);

}  // namespace safecuda::checker
