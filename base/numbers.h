// Rounding of sizes, which are never negative.
#pragma once

#include <cstdint>

namespace safecuda {

constexpr int ceil_div(int dividend, int divisor) { return (dividend + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }

}  // namespace safecuda
