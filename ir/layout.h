// Where a tile's elements live: a map from a thread of the group, and one of its registers, to coordinates.
//
// Both numbers are written in mixed radix, and each digit moves along one axis. The accumulator of a warp's
// 16 x 8 `mma` is
//
//   registers: 2 along axis 1 by 1, then 2 along axis 0 by 8
//   threads:   4 along axis 1 by 2, then 8 along axis 0 by 1
//
// so register 3 = (1, 1) of thread 6 = (2, 1) holds row 8 + 1 and column 1 + 4. Digits need not be powers of
// two, so 176 columns take 11 times the registers of 16, and three warpgroups share 192 rows evenly.
#pragma once

#include <vector>

namespace safecuda::ir {

// A tile's extents. A scalar has none.
using Shape = std::vector<int>;

// The axis of a thread digit whose every value holds the same elements.
inline constexpr int kCopies = -1;

struct Digit {
  int size = 1;
  int axis = kCopies;
  int step = 0;

  bool operator==(const Digit&) const = default;
};

// Least significant digit first. The thread digits multiply to the group's size. In order of step, an axis's
// digits count from 0 without a gap to at least its extent. Places past the extent are padding, which holds
// anything.
struct Layout {
  std::vector<Digit> registers{};
  std::vector<Digit> threads{};

  bool operator==(const Layout&) const = default;
};

// How many values the digits count through.
constexpr int count_of(const std::vector<Digit>& digits) {
  int count = 1;
  for (const Digit& digit : digits) count *= digit.size;
  return count;
}

// What a register's or a thread's number adds to the coordinate along an axis.
constexpr int offset_of(const std::vector<Digit>& digits, int number, int axis) {
  int offset = 0;
  for (const Digit& digit : digits) {
    if (digit.axis == axis) offset += number % digit.size * digit.step;
    number /= digit.size;
  }
  return offset;
}

constexpr int element_count(const Shape& shape) {
  int count = 1;
  for (const int extent : shape) count *= extent;
  return count;
}

}  // namespace safecuda::ir
