// The race proof: inserts the barriers that a function needs, and reports the conflicts that none can order.
#pragma once

#include "checker/analysis.h"

namespace safecuda::checker {

// Shared memory must have been laid out.
void check_races(const Analysis& analysis);

}  // namespace safecuda::checker
