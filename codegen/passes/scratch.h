// Shared memory that lowering takes for itself. It counts against the budgets, and `place_shared_memory` lets
// uses that follow one another have the same bytes.
#pragma once

#include <span>

#include "codegen/lowering.h"
#include "ir/build/builder.h"

namespace safecuda::codegen {

// Appends a Shared for one collective of the current group, under a name for messages: "the scratch of
// `sum`". It is in use from here to `end_scratch`, in the same region, with no other Gap between. Its user
// orders its own accesses. `place_shared_memory` adds the barriers between one use and the next, in a loop
// too.
ir::OpId begin_scratch(ir::Builder& builder, std::string name, int64_t bytes);
void end_scratch(ir::Builder& builder);

// Appends a Gap where control is uniform in the group. Longer-lived storage stands in a Block between two.
void add_uniform_gap(ir::Builder& builder);

struct ScratchWish {
  ir::OpId storage;
  std::vector<int64_t> sizes;  // In bytes, from the best to the least that serves.
};

// Gives each storage the best of its sizes for which every budget still holds. Where even the least do not
// fit, it takes those, and `place_shared_memory` reports the sum.
void fit_scratch(const Lowering& lowering, std::span<const ScratchWish> wishes);

}  // namespace safecuda::codegen
