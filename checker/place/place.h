// Guesses that the proofs check: what to follow, invariants, a layout, places for barriers, and writers.
#pragma once

#include "checker/prove/analysis.h"

namespace safecuda::checker {

// Indexed by operation, and true of all in `wanted`. A Var or Local is relevant if what it holds is.
std::vector<bool> find_relevant(const ir::Function& function, const std::set<ir::OpId>& wanted);

// These are as in Advisor.
bool needs_uniform_gaps(const ir::Function& function);
ir::Function with_shared_layout(const Analysis& analysis);
std::vector<Term> guess_invariants(Terms& t, const Probe& probe, const Carried& variable);
Placement place_barriers(const Analysis& analysis, Hazards& hazards, const Barriers& written);
std::vector<Seat> guess_seats(const Analysis& analysis, const Access& access);
std::vector<Run> guess_writers(const Analysis& analysis, const Demand& demand, const Access& write,
                               const Run& first);

}  // namespace safecuda::checker
