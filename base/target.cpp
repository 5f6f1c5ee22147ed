#include "base/target.h"

#include <algorithm>
#include <array>

namespace safecuda {
namespace {

constexpr int64_t kKiB = 1024;

// sm_80 asks for PTX 7.1, the first in which an mbarrier can be tested by parity.
constexpr std::array kTargets = {
    Target{"sm_80", "sm_80", 80, 71, 163 * kKiB, 2048, false},
    Target{"sm_86", "sm_86", 86, 71, 99 * kKiB, 1536, false},
    Target{"sm_89", "sm_89", 89, 78, 99 * kKiB, 1536, false},
    Target{"sm_90", "sm_90a", 90, 80, 227 * kKiB, 2048, true},
    Target{"sm_100", "sm_100a", 100, 86, 227 * kKiB, 2048, true},
    Target{"sm_120", "sm_120a", 120, 87, 99 * kKiB, 1536, true},
};

}  // namespace

std::span<const Target> targets() { return kTargets; }

const Target* find_target(std::string_view name) {
  const auto found = std::ranges::find_if(
      kTargets, [&](const Target& target) { return target.name == name || target.processor == name; });
  return found == kTargets.end() ? nullptr : &*found;
}

const Target& default_target() { return *find_target("sm_90"); }

}  // namespace safecuda
