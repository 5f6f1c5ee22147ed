// The last word on races: takes a set of barriers as if the user had written them, and checks every hazard.
#pragma once

#include "checker/races/hazards.h"

namespace safecuda::checker {

void verify_barriers(const Analysis& analysis, Hazards& hazards, const Barriers& barriers);

// Reports a hazard that the barriers do not order, with a gap that would serve if there is one. False if it
// proves impossible after all.
bool report_race(const Analysis& analysis, Hazards& hazards, const Hazard& hazard, const Barriers& barriers,
                 const Collective* gap = nullptr);

}  // namespace safecuda::checker
