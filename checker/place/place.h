// Proposals, which the proofs check: what to follow, where barriers go, and who wrote an element.
#pragma once

#include "checker/prove/analysis.h"

namespace safecuda::checker {

// Indexed by operation, and true of all in `wanted`. A Var or Local is relevant if what it holds is.
std::vector<bool> find_relevant(const ir::Function& function, const std::set<ir::OpId>& wanted);

// These two are as in Advisor.
Placement place_barriers(const Analysis& analysis, Hazards& hazards, const Barriers& written);
std::vector<Run> guess_writers(const Analysis& analysis, const Demand& demand, const Access& write,
                               const Run& first);

}  // namespace safecuda::checker
