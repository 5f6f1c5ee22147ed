// Sums a function's shared memory against its budgets, and lays it out.
//
// A group's own copy of a Shared storage starts at the storage's `offset`, plus `id * shared_stride` for
// each Invoke around it.
#pragma once

#include <unordered_map>

#include "ir/function.h"
#include "target/target.h"

namespace safecuda::ir {

// Sets those numbers and the plan's totals. Two uses share bytes only if a Gap marked uniform stands
// between them, so in unchecked ir nothing is shared.
void lay_out_shared_memory(Function& function, const Target& target, Diagnostics& diagnostics);

// The Gaps that must become barriers, and the Barriers that already serve, each with the storages whose uses
// it parts.
using Orderings = std::unordered_map<OpId, std::vector<OpId>>;

// The same, once lowering has added to it and the checker is gone. Gives what keeps each use from an earlier
// one of its bytes. A brief use is kept from its own last iteration too.
Orderings lay_out_lowered_shared_memory(Function& kernel, const Target& target, Diagnostics& diagnostics);

// A declared budget, and what counts against it.
struct SharedUse {
  std::string owner;
  Span span;
  int64_t bytes = 0;
  int64_t limit = 0;
  std::string sum;
};

// Those of a checked function's calls, and last its own.
std::vector<SharedUse> shared_uses(Function function, const Target& target);

// Whether lowering may add to the function's shared memory, or move it.
bool has_tiles_or_teams(const Function& function);

}  // namespace safecuda::ir
