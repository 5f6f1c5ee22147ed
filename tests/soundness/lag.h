// Takes the checker at its word where it says that a ring's consumers may lag.
#pragma once

#include "ir/function.h"

namespace safecuda::soundness {

// The kernel in which they keep each slot as long as they may. Nothing if no ring lags, or if a jump leaves
// an `invoke` or a ring.
std::optional<ir::Function> with_lag(const ir::Function& checked);

}  // namespace safecuda::soundness
