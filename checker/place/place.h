// Guesses that the proofs check: what to follow, invariants, places for barriers, and writers.
#pragma once

#include "checker/prove/analysis.h"

namespace safecuda::checker {

// Indexed by operation, and true of all in `wanted`. A Var or Local is relevant if what it holds is.
std::vector<bool> find_relevant(const ir::Function& function, const std::set<ir::OpId>& wanted);

// These three are as in Advisor.
std::vector<Term> guess_invariants(Terms& t, const Probe& probe, const Carried& variable);
Placement place_barriers(const Analysis& analysis, Hazards& hazards, const Barriers& written);
std::vector<Run> guess_writers(const Analysis& analysis, const Demand& demand, const Access& write,
                               const Run& first);

}  // namespace safecuda::checker
