// The algebra of ir/layout.h: how layouts are carried through operations, and compared.
//
// Write a digit as {size, axis, step}. Four threads may hold a 4 x 4 tile in pairs along its rows:
//
//   registers: {2, 1, 1}, {2, 0, 2}      t0r0 t0r1 t1r0 t1r1
//   threads:   {2, 1, 2}, {2, 0, 1}      t2r0 t2r1 t3r0 t3r1
//                                        t0r2 t0r3 t1r2 t1r3
//                                        t2r2 t2r3 t3r2 t3r3
//
// A coordinate is a thread's part plus a register's part, and the second is a constant, so an address is one
// base and constant offsets. Most questions are answered by a few digits. Along axis 1, `run_of` is 2, from
// the first register digit. For the sums of the rows, `collapsed` drops that digit, and makes the first
// thread digit {2, kCopies}: t0 and t1 both get the sums of rows 0 and 2. `permuted` swaps each digit's axis,
// so a transpose moves nothing. With the two register digits in the other order, `renaming` is 0, 2, 1, 3.
#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "codegen/analysis/vocabulary.h"

namespace safecuda::codegen {

using Digits = std::vector<Digit>;
using Point = std::vector<int>;  // One number for each axis.
using AxisSet = unsigned;        // One bit for each axis.

constexpr bool has_axis(AxisSet axes, int axis) { return axis != kCopies && ((axes >> axis) & 1U) != 0; }

inline bool is_padding(const Point& point, const Shape& shape) {
  return !std::ranges::equal(point, shape, std::less{});
}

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
int run_of(const Layout& layout, int axis);

// The most neighbours along an axis that one run of each of a warp's lanes makes up.
int warp_run_of(const Layout& layout, int axis);

// Above this step, only registers move along the axis.
int thread_span(const Layout& layout, int axis);

// The registers in groups of `run` neighbours along an axis, which `run_of` allows.
std::vector<std::vector<int>> runs_of(const Layout& layout, size_t rank, int axis, int run);

// What is left when those axes shrink to size 1: their registers go, and their threads hold copies.
Layout collapsed(const Layout& layout, AxisSet axes);

// The same threads, with as many registers as another shape takes.
Layout resized(const Layout& layout, const Shape& shape);

// Trades lanes for registers until runs along the axis are that long, or as near as shuffles can come.
Layout with_longer_runs(const Layout& layout, int axis, int run, int width);

// The axes of size 1.
AxisSet unit_axes(const Shape& shape);

// These two keep every element in its register and thread. A reshape may have no such layout.
Layout permuted(const Layout& layout, std::span<const int> axes);  // As in AxisOrder.
std::optional<Layout> reshaped(const Layout& layout, const Shape& from, const Shape& to);

// For each register of `to`, the one of `from` with the same element, if no element changes threads.
std::optional<std::vector<int>> renaming(const Shape& shape, const Layout& from, const Layout& to);

// Appends the I32 that the thread of that rank adds along an axis. Along ir::kCopies it gives the number of
// the thread's copy, which is 0 in just one of the threads that hold an element.
OpId add_thread_offset(Builder& builder, const Digits& threads, OpId rank, int axis);

}  // namespace safecuda::codegen
