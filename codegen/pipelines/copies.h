// The ways to make a Copy: TMA, cp.async, or ordinary loads and stores.
#pragma once

#include <optional>

#include "codegen/analysis/groups.h"
#include "codegen/lowering.h"
#include "codegen/passes/writer.h"

namespace safecuda::codegen {

// Which elements of a Box are not clipped, asked by their I32 offsets from its origin.
class Clipping {
 public:
  Clipping(Writer& writer, const ir::Op& box);

  // The operands of a Load of that element.
  std::vector<ir::OpId> access(Writer& writer, std::span<const ir::OpId> offsets) const;
  // How many elements of the row are left from that one on.
  ir::OpId left_in_row(Writer& writer, ir::OpId offset) const;

 private:
  ir::BoxParts parts_;
  ir::OpId guard_;
  std::vector<ir::OpId> first_;  // For each dimension of the shape; none where that end never clips.
  std::vector<ir::OpId> end_;
};

// Each thread of the group moves runs of neighbours.
struct RunKind {
  int run = 1;
  bool is_async = false;
  bool has_short_runs = false;  // The end of a row may cut a run. Only cp.async allows it.
  bool loads_runs = false;      // Otherwise each element has an ordinary load of its own,
  bool stores_runs = false;     // or store.
};

struct ThreadCopy {
  std::vector<int>
      lucky_runs{};  // Longer ones for cp.async, each taken if the source turns out to be aligned for it.
  RunKind otherwise{};
  int registers = kMaxRegistersPerThread;  // The most that a thread of the group has.

  bool may_be_async() const { return otherwise.is_async || !lucky_runs.empty(); }
};

ThreadCopy plan_thread_copy(const Lowering& lowering, const ir::Op& copy);

// An asynchronous one is neither committed nor awaited.
void add_thread_copy(Writer& writer, const ir::Op& copy, const ThreadCopy& plan, const Group& group);

// Whether TMA can describe the array of a box in global memory, and reach its origin.
bool suits_tensor_map(const Lowering& lowering, const ir::Op& box);
bool suits_tensor_load(const Lowering& lowering, const ir::Op& source);

// The number of a map in the plan, where it is added if it is new. `piece` spans the last dimensions.
int tensor_map_of(ir::Function& kernel, ir::OpId array, const ir::Shape& piece, int swizzle);

// The I32 coordinates of a box's origin, where any that no array reaches stays out of reach.
std::vector<ir::OpId> add_tensor_origin(Writer& writer, const ir::Op& box);

// One thread moves the box in pieces of one shape.
struct TensorCopy {
  ir::Shape piece;
  int blocks = 1;  // That share the pieces among them, and all receive each.
  int bytes = 0;   // Of the whole box.
};

// For a Copy into a slot, whose storage must then have kTensorAlignment.
std::optional<TensorCopy> plan_tensor_copy(const Lowering& lowering, const ir::Op& copy, int blocks);

// `barrier` is the address of the mbarrier that counts the bytes.
void add_tensor_copy(Writer& writer, const ir::Op& copy, const TensorCopy& plan,
                     std::span<const ir::OpId> barrier);

ir::OpId add_cluster_rank(Writer& writer, int blocks);

// The I32 coordinates, in its Array, of the element of a shared box at those offsets.
std::vector<ir::OpId> add_shared_coordinates(Writer& writer, const ir::Op& box,
                                             std::span<const ir::OpId> offsets);

}  // namespace safecuda::codegen
