// The algebra of ir/layout.h: how layouts are made, carried through operations, and compared.
//
// A coordinate is a thread's part plus a register's part, and the second is a constant. So an address is one
// base and constant offsets, and most questions are answered by looking at a few digits.
#pragma once

#include <optional>
#include <span>

#include "base/numbers.h"
#include "codegen/analysis/groups.h"

namespace safecuda::codegen {

using Digits = std::vector<ir::Digit>;
using Point = std::vector<int>;  // One number for each axis.
using AxisSet = unsigned;        // One bit for each axis.

constexpr bool has_axis(AxisSet axes, int axis) { return axis != ir::kCopies && ((axes >> axis) & 1U) != 0; }

// The lanes that a Shuffle in the group reaches, or 1 where it may not shuffle.
int shuffle_width(const Group& group);

// Registers [k * run, (k + 1) * run) are neighbours along the last axis, and neighbouring threads hold
// neighbouring runs. It wastes as little as it can, and keeps `folded` axes in few threads. A group with more
// threads than runs has copies, and an extent that does not divide evenly has padding.
ir::Layout coalesced_layout(const ir::Shape& shape, int run, const Group& group, AxisSet folded = 0);

// The same, with whichever run up to `widest`, a power of two, balances registers against accesses.
ir::Layout cheapest_layout(const ir::Shape& shape, int widest, const Group& group, AxisSet folded = 0);

// Drops digits of size 1, and joins neighbours that count as one. Each number keeps its meaning.
Digits merged(const Digits& digits);

// Cuts digits into parts of at most `most`, as far as their factors allow. Each number keeps its meaning.
Digits cut(const Digits& digits, int most);

// What a unit of one digit adds to the number, and the numbers in which that digit has a value.
int stride_of(const Digits& digits, size_t digit);
std::vector<int> slice_of(const Digits& digits, size_t digit, int value);

// Splits thread digits so that each is one bit of the lane's number, or else cannot be reached by a shuffle.
// The former come first. Each number keeps its meaning.
struct ThreadDigits {
  Digits lanes;
  Digits beyond;
};
ThreadDigits split_lanes(const Digits& threads, int width);

// What each number adds to the coordinates.
std::vector<Point> points_of(const Digits& digits, size_t rank);

// The most that the digits add along an axis.
int reach_of(const Digits& digits, int axis);

// The most neighbours along an axis, as a power of two, that each thread holds from a multiple of that many.
int run_of(const ir::Layout& layout, int axis);

// The most neighbours along an axis that one run of each of a warp's lanes makes up.
int warp_run_of(const ir::Layout& layout, int axis);

// Above this step, only registers move along the axis.
int thread_span(const ir::Layout& layout, int axis);

// The registers in groups of `run` neighbours along an axis, which `run_of` allows.
std::vector<std::vector<int>> runs_of(const ir::Layout& layout, size_t rank, int axis, int run);

// What is left when those axes shrink to size 1: their registers go, and their threads hold copies.
ir::Layout collapsed(const ir::Layout& layout, AxisSet axes);

// The same threads, with as many registers as another shape takes.
ir::Layout resized(const ir::Layout& layout, const ir::Shape& shape);

// Trades lanes for registers until runs along the axis are that long, or as near as shuffles can come.
ir::Layout with_longer_runs(const ir::Layout& layout, int axis, int run, int width);

// The axes of size 1.
AxisSet unit_axes(const ir::Shape& shape);

// These two keep every element in its register and thread. A reshape may have no such layout.
ir::Layout permuted(const ir::Layout& layout, std::span<const int> axes);  // As in ir::AxisOrder.
std::optional<ir::Layout> reshaped(const ir::Layout& layout, const ir::Shape& from, const ir::Shape& to);

// Whether each thread of `to` that holds any of the shape has the same part in `from`.
bool threads_agree(const ir::Shape& shape, const ir::Layout& from, const ir::Layout& to);

// For each register of `to`, the one of `from` with the same element, if no element changes threads.
std::optional<std::vector<int>> renaming(const ir::Shape& shape, const ir::Layout& from,
                                         const ir::Layout& to);

// Appends the I32 that the thread of that rank adds along an axis. Along ir::kCopies it gives the number of
// the thread's copy, which is 0 in just one of the threads that hold an element.
ir::OpId add_thread_offset(ir::Builder& builder, const Digits& threads, ir::OpId rank, int axis);

}  // namespace safecuda::codegen
