// How a kernel on a GPU learns whether the facts of its plan hold. Unless all do, every thread leaves at its
// start, and the launch fails as for a run-time check.
#pragma once

#include <array>

#include "ir/type.h"

namespace safecuda::ir {

// The elements that show a fact to be false, with their places in row-major order:
//   ascending  {i, a[i], a[i + 1]}
//   distinct   {i, j, a[i]}
//   within     {i, a[i]}
using Witness = std::array<Bits, 3>;

// What a test leaves in the device's memory.
struct Verdict {
  uint64_t is_false = 0;
  Witness witness{};
};

// The launcher's word on one fact. As it starts, it says that the fact is known to hold.
struct FactArguments {
  const Verdict* verdict = nullptr;  // That of a test which comes before the kernel.
  // Or else each block tests this many adjacent elements itself, which it cannot for `distinct`. Beside a
  // verdict it may be kStillTested.
  int64_t count = 0;
  int64_t low = 0;
  int64_t high = 0;
};

// The kernel may have started during the test, and must wait for that.
inline constexpr int64_t kStillTested = -1;

// A thread loads those elements in pieces, and so many pieces in each trip of its loop.
constexpr int elements_in_a_piece(Type type) { return size_of(type) == 8 ? 2 : 4; }
inline constexpr int kPiecesInATrip = 4;

}  // namespace safecuda::ir
