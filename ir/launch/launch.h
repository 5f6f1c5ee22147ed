// A launch that has passed the launcher's checks, as a device takes it.
#pragma once

#include <array>
#include <vector>

#include "ir/type.h"

namespace safecuda::ir {

inline constexpr int kLatchRowBytes = 8;

struct BoundArgument {
  std::vector<Bits> fields;  // A scalar parameter's.
  void* data = nullptr;      // An array's first element, in the device's memory,
  int64_t bytes = 0;         // and how far it reaches.
};

struct Launch {
  std::vector<BoundArgument> arguments;  // One for each parameter of the plan.
  std::array<int64_t, 3> grid = {1, 1, 1};
  int64_t latch_bytes = 0;  // What the rows of its latches add to the plan's state.
};

}  // namespace safecuda::ir
