// The ways to make a Copy: TMA, cp.async, or ordinary loads and stores.
#pragma once

#include "codegen/passes/shorthand.h"

namespace safecuda::codegen {

inline void sync_warp(Builder& b) { add_barrier(b, BarrierReach::Warp, "a hand-over"); }

// Which elements of a Box are not clipped, asked by their I32 offsets from its origin.
class Clipping {
 public:
  Clipping(Builder& b, const Op& box);
  Access access(Builder& b, Operands offsets) const;
  // How many elements of the row are left from that one on.
  OpId left_in_row(Builder& b, OpId offset) const;

 private:
  BoxParts parts_;
  OpId guard_;
  Registers first_;  // For each dimension of the shape; none where that end never clips.
  Registers end_;
};

// The one axis but the last along which a shape has rows, or 0 if it has one row. Nothing if there are
// several.
inline std::optional<size_t> axis_of_rows(const Shape& shape) {
  const auto has_rows = [](int extent) { return extent > 1; };
  const auto leading = std::span(shape).first(shape.size() - 1);
  if (std::ranges::count_if(leading, has_rows) > 1) return std::nullopt;
  const auto found = std::ranges::find_if(leading, has_rows);
  return found == leading.end() ? 0 : found - leading.begin();
}

// The I32 offsets in a Copy's source, of that shape, for those in its destination.
Registers offsets_in_source(Builder& b, const Shape& source, Operands offsets);

// Each thread of the group moves runs of neighbours.
struct RunKind {
  int run = 1;
  bool is_async = false;
  bool has_short_runs = false;  // The end of a row may cut a run. Only cp.async allows it.
  bool loads_runs = false;      // Otherwise each element has an ordinary load of its own,
  bool stores_runs = false;     // or store.
};

struct ThreadCopy {
  // Longer runs for cp.async, each taken if the source turns out to be aligned for it.
  std::vector<int> runs_if_aligned{};
  RunKind otherwise{};
  int registers = kMaxRegistersPerThread;  // The most that a thread of the group has.

  bool may_be_async() const { return otherwise.is_async || !runs_if_aligned.empty(); }
};

ThreadCopy plan_thread_copy(const Lowering& lowering, const Op& copy, const ThreadGroup& group);

// An asynchronous one is neither committed nor awaited.
void add_thread_copy(const Backend& backend, Builder& b, const Op& copy, const ThreadCopy& plan,
                     const ThreadGroup& group);

// Whether TMA can describe the array of a box in global memory, and reach its origin.
bool suits_tensor_map(const Lowering& lowering, const Op& box);
bool suits_tensor_load(const Lowering& lowering, const Op& source);

// The number of a map of the box's array in the plan, which gains it if it is new. `piece` spans the last
// dimensions.
int tensor_map_of(Function& kernel, const Op& box, Shape piece, int swizzle, bool adds = false);

// The I32 coordinates of a box's origin, where any that no array reaches stays out of reach.
Registers add_tensor_origin(Builder& b, const Op& box);

// One thread moves the box in pieces of one shape.
struct TensorCopy {
  Shape piece;
  int blocks = 1;  // That share the pieces among them, and all receive each.
  int bytes = 0;   // Of the whole box.
};

// For a Copy into a slot, whose storage must then have kTensorAlignment.
std::optional<TensorCopy> plan_tensor_copy(const Lowering& lowering, const Op& copy, int blocks);

// Notes the Shortfall of such a Copy that goes by threads, on a target that has TMA.
void note_missed_tma(const Lowering& lowering, const Op& copy, const ThreadCopy& plan);

// `barrier` is the address of the mbarrier that counts the bytes.
void add_tensor_copy(Builder& b, const Op& copy, const TensorCopy& plan, Operands barrier);

}  // namespace safecuda::codegen
