// Uniformity by meaning: can two threads of one group differ in a value, or in whether they get somewhere?
#pragma once

#include "checker/analysis.h"

namespace safecuda::checker {

// Whether it is proved that all of the group reach the place if one does.
bool is_uniform(const Analysis& analysis, const Collective& place);

// Reports the collectives that may diverge, and the values that are less uniform than declared.
void check_uniformity(const Analysis& analysis);

}  // namespace safecuda::checker
