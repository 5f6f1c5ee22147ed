// Follows an example's second thread through the ir, to the branch or the jump that keeps it from a point.
#pragma once

#include "checker/explain/witness.h"

namespace safecuda::checker {

std::optional<Note> find_parting(const Analysis& analysis, const Point& at, Apart apart, Witness& witness);

}  // namespace safecuda::checker
