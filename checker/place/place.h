// Guesses that the proofs check: what to follow, invariants, shares, a layout, barriers, and writers.
#pragma once

#include "checker/prove/analysis.h"

namespace safecuda::checker {

// Indexed by operation, and true of all in `wanted`. A Var or Local is relevant if what it holds is.
std::vector<bool> find_relevant(const ir::Function& function, const std::set<ir::OpId>& wanted);

// These are as in Advisor.
bool needs_uniform_gaps(const ir::Function& function);
ir::Function with_shared_layout(const Analysis& analysis);
LoopGuesses guess_invariants(Terms& t, const Probe& probe, const std::vector<Term>& forms);
std::vector<Share> guess_shares(const Analysis& analysis, const Touch& addition, Term amount, Term ticket);
std::vector<Source> guess_sources(const Analysis& analysis, const Touch& load,
                                  const std::vector<const Touch*>& writes);
Placement place_barriers(const Analysis& analysis, Hazards& hazards, const Barriers& written);
std::vector<Seat> guess_seats(const Analysis& analysis, const Access& first, const Access& second);
std::vector<Run> guess_writers(const Analysis& analysis, const Demand& demand, const Access& write,
                               const Run& first);

}  // namespace safecuda::checker
