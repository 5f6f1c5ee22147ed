// A set of one block's threads.
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "target/target.h"

namespace safecuda::report {

inline constexpr int kMaxWarps = kMaxBlockSize / kWarpSize;

struct Threads {
  std::array<uint32_t, kMaxWarps> warps{};  // A bit for each lane.

  static Threads first(int count) {
    Threads threads;
    for (int thread = 0; thread < count; thread++) threads.add(thread);
    return threads;
  }

  void add(int thread) { warps[thread / kWarpSize] |= 1U << thread % kWarpSize; }
  bool has(int thread) const { return (warps[thread / kWarpSize] >> thread % kWarpSize & 1) != 0; }
  bool empty() const { return *this == Threads{}; }
  bool operator==(const Threads&) const = default;

  Threads& operator|=(const Threads& other) {
    for (int warp = 0; warp < kMaxWarps; warp++) warps[warp] |= other.warps[warp];
    return *this;
  }

  Threads without(const Threads& other) const {
    Threads rest = *this;
    for (int warp = 0; warp < kMaxWarps; warp++) rest.warps[warp] &= ~other.warps[warp];
    return rest;
  }

  // In ascending order.
  template <typename Visit>
  void for_each(const Visit& visit) const {
    for (int warp = 0; warp < kMaxWarps; warp++) {
      for (uint32_t lanes = warps[warp]; lanes != 0; lanes &= lanes - 1)
        visit(warp * kWarpSize + std::countr_zero(lanes));
    }
  }
};

// What is often asked of a set.
struct Tally {
  int threads = 0;
  int warps = 0;
  int first = 0;
  int end = 0;  // One past the last.

  static Tally of(const Threads& set) {
    Tally tally;
    for (int warp = 0; warp < kMaxWarps; warp++) {
      const uint32_t lanes = set.warps[warp];
      if (lanes == 0) continue;
      if (tally.warps++ == 0) tally.first = warp * kWarpSize + std::countr_zero(lanes);
      tally.threads += std::popcount(lanes);
      tally.end = warp * kWarpSize + static_cast<int>(std::bit_width(lanes));
    }
    return tally;
  }
};

}  // namespace safecuda::report
