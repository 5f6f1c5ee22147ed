// Which accesses lie side by side, so that they may merge into a wide one.
#pragma once

#include <vector>

#include "ir/function.h"

namespace safecuda::codegen {

// The most trips of a loop that is unrolled or copied so that its accesses merge.
inline constexpr int kMaxMergedTrips = 32;

// The counted loops whose every trip moves an access to global or shared memory by less than a wide one.
std::vector<ir::OpId> loops_over_neighbours(const ir::Function& kernel, const ir::Op& access);

}  // namespace safecuda::codegen
