// Shared memory that lowering takes for itself. It counts against the budgets, and `place_shared_memory` lets
// uses that follow one another have the same bytes.
#pragma once

#include "codegen/interfaces/lowering.h"

namespace safecuda::codegen {

// Appends a Shared for one collective of the current group, under a name for messages: "the scratch of
// `sum`". It is in use from here to `end_scratch`, in the same region, with no other Gap between. Its user
// orders its own accesses. `place_shared_memory` adds the barriers between one use and the next, in a loop
// too.
OpId begin_scratch(Builder& builder, std::string name, int64_t bytes);
void end_scratch(Builder& builder);

// Appends a Gap where control is uniform in the group. Longer-lived storage stands in a Block between two.
void add_uniform_gap(Builder& builder);

struct ScratchRequest {
  OpId storage;
  std::vector<int64_t> sizes;  // In bytes, from the best to the least that serves.
};

// Gives each storage the best of its sizes for which every budget still holds. Where even the least do not
// fit, it takes those, and `place_shared_memory` reports the sum.
void fit_scratch(const Lowering& lowering, std::span<const ScratchRequest> requests);

// The scratch of one attempt to expand a kernel. Attempts ask in the same order, so the second can be told
// what fitted in the first.
struct ScratchLedger {
  std::vector<int64_t> granted{};  // Empty in the first attempt, which takes the best.
  std::vector<ScratchRequest> requests{};
};

}  // namespace safecuda::codegen
