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
  // Or else each block tests this many adjacent elements itself, which it cannot for `distinct`.
  int64_t count = 0;
  int64_t low = 0;
  int64_t high = 0;
};

// How many of those elements a thread loads at a time.
inline constexpr int kFactElementsInFlight = 8;

}  // namespace safecuda::ir
