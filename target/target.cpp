#include "target/target.h"

#include <algorithm>
#include <array>

namespace safecuda {
namespace {

constexpr int64_t kKiB = 1024;
constexpr int kAnySize = 256;  // Multiprocessors, where GPUs that are yet to come run the code.

// sm_80 asks for PTX 7.1, the first in which an mbarrier can be tested by parity. sm_101 is what CUDA 12
// calls sm_110. The families come last, so that a capability finds its own row first.
constexpr std::array kTargets = {
    Target{"sm_80", "sm_80", 80, 71, 163 * kKiB, 2048, 32, kAnySize, false},
    Target{"sm_86", "sm_86", 86, 71, 99 * kKiB, 1536, 16, kAnySize, false},
    Target{"sm_87", "sm_87", 87, 74, 163 * kKiB, 1536, 16, kAnySize, false},
    Target{"sm_88", "sm_88", 88, 90, 99 * kKiB, 1536, 16, kAnySize, false},
    Target{"sm_89", "sm_89", 89, 78, 99 * kKiB, 1536, 24, kAnySize, false},
    Target{"sm_90", "sm_90a", 90, 80, 227 * kKiB, 2048, 32, 132, true},
    Target{"sm_100", "sm_100a", 100, 86, 227 * kKiB, 2048, 32, 160, true},
    Target{"sm_101", "sm_101a", 101, 86, 227 * kKiB, 1536, 24, 160, true},
    Target{"sm_103", "sm_103a", 103, 88, 227 * kKiB, 2048, 32, 160, true},
    Target{"sm_110", "sm_110a", 110, 90, 227 * kKiB, 1536, 24, 160, true},
    Target{"sm_120", "sm_120a", 120, 87, 99 * kKiB, 1536, 24, 192, true},
    Target{"sm_121", "sm_121a", 121, 88, 99 * kKiB, 1536, 24, 192, true},
    Target{"sm_100f", "sm_100f", 100, 88, 227 * kKiB, 2048, 32, kAnySize, true},
    Target{"sm_120f", "sm_120f", 120, 88, 99 * kKiB, 1536, 24, kAnySize, true},
};

constexpr int kQuarters = kWarpgroupSize / kWarpSize;
constexpr int kRegistersPerLane = kRegistersPerBlock / kWarpgroupSize;  // Of one quarter.
constexpr int64_t kReservedSharedBytes = kKiB;                          // By the driver, for each block.
constexpr int64_t kSharedUnit = 128;

constexpr int units_for(int64_t amount, int64_t unit) { return static_cast<int>((amount + unit - 1) / unit); }

}  // namespace

// A processor's suffix says that its code is for one architecture alone, or for one family.
bool Target::runs_on(int gpu_capability) const {
  if (processor.ends_with('a')) return gpu_capability == capability;
  return gpu_capability >= capability &&
         (!processor.ends_with('f') || gpu_capability / 10 == capability / 10);
}

int Target::blocks_by_threads(int threads) const {
  return threads_per_multiprocessor / kWarpSize / units_for(threads, kWarpSize);
}

int Target::blocks_by_shared_bytes(int64_t bytes) const {
  return static_cast<int>((shared_bytes + kReservedSharedBytes) /
                          (units_for(bytes, kSharedUnit) * kSharedUnit + kReservedSharedBytes));
}

std::span<const Target> targets() { return kTargets; }

const Target* find_target(std::string_view name) {
  const auto found = std::ranges::find_if(
      kTargets, [&](const Target& target) { return target.name == name || target.processor == name; });
  return found == kTargets.end() ? nullptr : &*found;
}

const Target& default_target() { return *find_target("sm_90"); }

const Target* target_for(int gpu_capability) {
  const Target* best = nullptr;
  for (const Target& target : kTargets) {
    if (target.capability == gpu_capability) return &target;
    if (target.runs_on(gpu_capability)) best = &target;
  }
  return best;
}

int most_registers(int threads) {
  const int share = kRegistersPerLane / units_for(threads, kWarpgroupSize);
  return std::min(share / kRegisterUnit * kRegisterUnit, kMaxRegistersPerThread);
}

int blocks_by_registers(int threads, int registers) {
  const int given = std::max(units_for(registers, kRegisterUnit), 1) * kRegisterUnit;
  return kRegistersPerLane / given * kQuarters / units_for(threads, kWarpSize);
}

}  // namespace safecuda
