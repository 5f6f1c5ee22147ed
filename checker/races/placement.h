// Proposes barriers: as few as it can find, each as late, as seldom run and as narrow as will serve.
#pragma once

#include "checker/races/hazards.h"

namespace safecuda::checker {

// Adds to `barriers` for the hazards that `wanted` selects. A hazard that no gap serves is left as it is.
Barriers place_barriers(const Analysis& analysis, Hazards& hazards, Barriers barriers,
                        const HazardFilter& wanted);

Barriers with_barrier(Barriers barriers, const Barrier& added);

}  // namespace safecuda::checker
