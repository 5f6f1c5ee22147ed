// Uniformity by meaning: can two threads of one group differ in a value, or in whether they get somewhere?
#pragma once

#include "checker/analysis.h"

namespace safecuda::checker {

// Whether it is proved that all of the group reach the place if one does.
bool is_uniform(const Analysis& analysis, const Collective& place);

// The same, with this error where it is not.
bool require_uniform(const Analysis& analysis, const Collective& place, std::string message, std::string fix);

// Whether it is proved that the claim holds.
bool is_uniform(const Analysis& analysis, const UniformClaim& claim);

// Reports the collectives that may diverge, and the values that are less uniform than declared. True if no
// collective may.
bool check_uniformity(const Analysis& analysis);

}  // namespace safecuda::checker
