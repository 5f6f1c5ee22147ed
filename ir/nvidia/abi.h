// What PTX and the code that launches it agree on.
//
// A compiled kernel's parameters are, in order: for each parameter of the plan, its address or its fields;
// the address of a CheckFailure, if it has a run-time check or a fact; the address of its state, if it has
// any; and, if its grid has two or three extents, a 32-bit flag that says that the grid was launched flat,
// along x, because y or z is past the hardware's limit. Then come the members of a FactArguments for each of
// the plan's facts, and last its tensor maps, encoded. A Bool field takes one byte.
#pragma once

#include <array>

#include "ir/function.h"
#include "ir/launch/abi.h"
#include "target/hardware.h"

namespace safecuda::ir {

// The first failed check of a launch. `check` starts as zero, and the thread that sets it fills the rest.
struct CheckFailure {
  uint32_t check = 0;  // One more than the index of the Check operation.
  uint32_t block = 0;
  uint32_t thread = 0;
  // The host's. While it is set, that thread does not end, for at most kMaxHoldNanoseconds. So nothing can
  // wait for the launch and read its results before the host has seen the failure.
  uint32_t hold = 0;
  std::array<Bits, kMaxShownValues> shown{};
};
// The `check` of the plan's first fact. A false one shows its Witness, or for `within` {i, a[i], low, high}.
inline constexpr uint32_t kFirstFactFailure = uint32_t{1} << 30;
inline constexpr int64_t kMaxHoldNanoseconds = 2'000'000'000;

// No box is this wide, and no array with a tensor map comes this near to 2^31 along a dimension. So a box
// this far below 0 or below 2^31 is clipped whole, and its coordinates fit an I32.
inline constexpr int64_t kOutOfReach = int64_t{1} << 20;

}  // namespace safecuda::ir
