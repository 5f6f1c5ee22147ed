// Applies the laws that the proofs have stated of one function's leaves.
#pragma once

#include "checker/logic/axioms/axioms.h"

namespace safecuda::checker {

// The instances for one formula match no more applications than this.
inline constexpr size_t kMostLawful = 48;

Term instances_of_laws(Terms& terms, Occasion occasion);

// The outermost application, in the term, of a leaf that belongs to the operation. There may be none.
Term application_for(const Terms& terms, Term term, ir::OpId op);

// Of the exit `last`: its loop goes on after the iteration if that is an earlier one, and not if it is the
// last.
Term exit_seen_from(Terms& terms, Term last, Term iteration);

}  // namespace safecuda::checker
