// Ranges of mathematical integers.
#pragma once

#include <algorithm>

#include "ir/type.h"

namespace safecuda::checker {

using ir::Wide;

// A bound of this size stands for infinity.
inline constexpr Wide kUnbounded = Wide{1} << 120;

constexpr Wide magnitude(Wide x) { return x < 0 ? -x : x; }
constexpr Wide floor_div(Wide a, Wide positive) { return a / positive - (a % positive < 0 ? 1 : 0); }
constexpr Wide floor_mod(Wide a, Wide positive) { return a - positive * floor_div(a, positive); }
constexpr Wide gcd(Wide a, Wide b) { return b == 0 ? magnitude(a) : gcd(b, a % b); }

// The least w with x < 2^w.
constexpr int bit_length(Wide x) { return x <= 0 ? 0 : 1 + bit_length(x >> 1); }

// Inclusive, and never empty.
struct Interval {
  Wide low = -kUnbounded;
  Wide high = kUnbounded;

  static constexpr Interval of(ir::Type type) { return {ir::min_of(type), ir::max_of(type)}; }

  constexpr bool bounded() const { return low > -kUnbounded && high < kUnbounded; }
  constexpr bool within(Interval other) const { return low >= other.low && high <= other.high; }
  constexpr Wide largest() const { return std::max(magnitude(low), magnitude(high)); }
  // The bits that hold every member in two's complement.
  constexpr int signed_width() const { return 1 + std::max(bit_length(high), bit_length(-low - 1)); }
};

constexpr Interval hull(Interval a, Interval b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

constexpr Interval operator+(Interval a, Interval b) {
  if (!a.bounded() || !b.bounded()) return {};
  const Interval sum{a.low + b.low, a.high + b.high};
  return sum.bounded() ? sum : Interval{};
}

constexpr Interval operator*(Interval a, Interval b) {
  Wide most = 0;
  if (!a.bounded() || !b.bounded() || __builtin_mul_overflow(a.largest(), b.largest(), &most) ||
      most >= kUnbounded) {
    return {};
  }
  const auto corners = {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
  return {std::min(corners), std::max(corners)};
}

}  // namespace safecuda::checker
