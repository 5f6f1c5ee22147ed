// Sums a function's shared memory against its budgets, and lays it out.
//
// A group's own copy of a Shared storage starts at the storage's `offset`, plus `id * shared_stride` for
// each Invoke around it.
#pragma once

#include "base/target.h"
#include "ir/function.h"

namespace safecuda::ir {

// Sets those numbers and the plan's totals. Two uses share bytes only if a Gap marked uniform stands
// between them, so in unchecked ir nothing is shared.
void lay_out_shared_memory(Function& function, const Target& target, Diagnostics& diagnostics);

}  // namespace safecuda::ir
