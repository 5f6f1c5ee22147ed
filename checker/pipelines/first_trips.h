// Makes examples true where they involve loops with no closed form, by running the first iterations.
#pragma once

#include "checker/analysis.h"

namespace safecuda::checker {

// Whether an example may give the term a value that no run does, by choosing a loop's variable or what a
// slot holds.
bool has_untracked_value(const Analysis& analysis, Term term);

// The formula with such loops written out, for runs in which they end early. So it may lose models, and is
// of no use in a proof.
Term in_first_trips(const Analysis& analysis, Term formula);

}  // namespace safecuda::checker
