#include "target/models/gpus.h"

#include <algorithm>
#include <array>

namespace safecuda {
namespace {

constexpr double kMiB = 1 << 20;

// In order of capability, and each target's reference comes first.
constexpr std::array kGpus = {
    Gpu{"A100", "A100 SXM 80 GB", "NVIDIA A100-SXM4-80GB", 80, 108, 1.41e9, 2039e9, 40 * kMiB, 78e12, 19.5e12,
        9.7e12, 312e12},
    Gpu{"3090", "RTX 3090", "NVIDIA GeForce RTX 3090", 86, 82, 1.695e9, 936e9, 6 * kMiB, 35.6e12, 35.6e12,
        0.56e12, 71e12},
    Gpu{"4090", "RTX 4090", "NVIDIA GeForce RTX 4090", 89, 128, 2.52e9, 1008e9, 72 * kMiB, 82.6e12, 82.6e12,
        1.29e12, 165e12},
    Gpu{"H100", "H100 SXM", "NVIDIA H100 80GB HBM3", 90, 132, 1.98e9, 3352e9, 50 * kMiB, 134e12, 66.9e12,
        33.5e12, 989e12},
    Gpu{"H200", "H200 SXM", "NVIDIA H200", 90, 132, 1.98e9, 4800e9, 60 * kMiB, 134e12, 66.9e12, 33.5e12,
        989e12},
    Gpu{"B200", "B200", "NVIDIA B200", 100, 148, 1.965e9, 8000e9, 126 * kMiB, 149e12, 74.4e12, 37.2e12,
        2250e12},
    Gpu{"5090", "RTX 5090", "NVIDIA GeForce RTX 5090", 120, 170, 2.41e9, 1792e9, 96 * kMiB, 105e12, 105e12,
        1.64e12, 210e12},
};

}  // namespace

std::span<const Gpu> gpus() { return kGpus; }

const Gpu& gpu_for(const Target& target, std::string_view name) {
  int nearest = 0;
  for (const Gpu& gpu : kGpus) {
    if (gpu.capability <= target.capability) nearest = gpu.capability;
  }
  const auto named = std::ranges::find_if(kGpus, [&](const Gpu& gpu) {
    return gpu.capability == nearest && name.find(gpu.key) != std::string_view::npos;
  });
  return named != kGpus.end() ? *named : *std::ranges::find(kGpus, nearest, &Gpu::capability);
}

}  // namespace safecuda
