#include "report/gpu.h"

#include <algorithm>
#include <array>

namespace safecuda::report {
namespace {

constexpr double kMiB = 1 << 20;

// Each target's reference comes first.
constexpr std::array kGpus = {
    Gpu{"A100", "A100 SXM 80 GB", "NVIDIA A100-SXM4-80GB", 80, 108, 32, 1.41e9, 2039e9, 40 * kMiB, 78e12,
        19.5e12, 9.7e12, 312e12},
    Gpu{"3090", "RTX 3090", "NVIDIA GeForce RTX 3090", 86, 82, 16, 1.695e9, 936e9, 6 * kMiB, 35.6e12, 35.6e12,
        0.56e12, 71e12},
    Gpu{"4090", "RTX 4090", "NVIDIA GeForce RTX 4090", 89, 128, 24, 2.52e9, 1008e9, 72 * kMiB, 82.6e12,
        82.6e12, 1.29e12, 165e12},
    Gpu{"H100", "H100 SXM", "NVIDIA H100 80GB HBM3", 90, 132, 32, 1.98e9, 3352e9, 50 * kMiB, 134e12, 66.9e12,
        33.5e12, 989e12},
    Gpu{"H200", "H200 SXM", "NVIDIA H200", 90, 132, 32, 1.98e9, 4800e9, 60 * kMiB, 134e12, 66.9e12, 33.5e12,
        989e12},
    Gpu{"B200", "B200", "NVIDIA B200", 100, 148, 32, 1.965e9, 8000e9, 126 * kMiB, 149e12, 74.4e12, 37.2e12,
        2250e12},
    Gpu{"5090", "RTX 5090", "NVIDIA GeForce RTX 5090", 120, 170, 24, 2.41e9, 1792e9, 96 * kMiB, 105e12,
        105e12, 1.64e12, 210e12},
};

// Each quarter of a multiprocessor has its own registers, and hands them to warps in eights.
constexpr int kQuarters = 4;
constexpr int kRegisterUnit = 8;
constexpr int64_t kReservedSharedBytes = 1024;  // For each block.
constexpr int64_t kSharedUnit = 128;

}  // namespace

std::span<const Gpu> gpus() { return kGpus; }

const Gpu& gpu_for(const Target& target, std::string_view name) {
  const auto named = std::ranges::find_if(kGpus, [&](const Gpu& gpu) {
    return gpu.capability == target.capability && name.find(gpu.key) != std::string_view::npos;
  });
  return named != kGpus.end() ? *named : *std::ranges::find(kGpus, target.capability, &Gpu::capability);
}

Occupancy occupancy_of(const Gpu& gpu, const Target& target, int threads, std::optional<int> registers,
                       int64_t shared_bytes) {
  const int warps = (threads + kWarpSize - 1) / kWarpSize;
  Occupancy occupancy{.most_warps = target.threads_per_multiprocessor / kWarpSize};
  occupancy.limits.push_back({"threads", occupancy.most_warps / warps});
  if (registers) {
    const int of_warp =
        std::max((*registers + kRegisterUnit - 1) / kRegisterUnit, 1) * kRegisterUnit * kWarpSize;
    occupancy.limits.push_back({"registers", kRegistersPerBlock / kQuarters / of_warp * kQuarters / warps});
  }
  if (shared_bytes > 0) {
    const int64_t taken = (shared_bytes + kSharedUnit - 1) / kSharedUnit * kSharedUnit + kReservedSharedBytes;
    occupancy.limits.push_back(
        {"shared memory", static_cast<int>((target.shared_bytes + kReservedSharedBytes) / taken)});
  }
  occupancy.limits.push_back({"blocks", gpu.blocks_per_multiprocessor});
  std::ranges::stable_sort(occupancy.limits, {}, &Occupancy::Limit::blocks);
  occupancy.warps = occupancy.blocks() * warps;
  return occupancy;
}

}  // namespace safecuda::report
