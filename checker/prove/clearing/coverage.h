// Proves that elements have been written by the time that they are wanted.
//
// "Some thread wrote it, in some earlier iteration" is no question for the solver. So the advisor names a few
// threads and iterations, as terms over the element, and the solver shows that one of them is right. That the
// write comes first in program order is enough, since the race proof then puts a barrier between it and a
// read.
#pragma once

#include "checker/prove/analysis.h"

namespace safecuda::checker {

// Whether one of the writes has surely met the demand. It may say no where one has.
bool is_met(const Analysis& analysis, const Demand& demand, const std::vector<const Access*>& writes);

}  // namespace safecuda::checker
