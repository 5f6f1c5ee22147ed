#include "report/estimate.h"

#include <cmath>

namespace safecuda::report {
namespace {

// docs/report.md says how these were set.
constexpr double kMemoryEfficiency = 0.92;
constexpr double kCacheBytesPerCycle = 22;  // For each multiprocessor.
constexpr double kPeakCacheBytesPerCycle = 64;
constexpr double kInstructionsPerCycle = 4;
constexpr double kMemoryCycles = 600;
constexpr double kCacheCycles = 280;
constexpr double kBlockCycles = 400;  // From one block's end to the start of the next in its place.
constexpr double kLaunchSeconds = 2e-6;
// Resources overlap, though less well the closer their times are.
constexpr double kOverlap = 4;

}  // namespace

Estimate estimate_of(const Work& work, const Gpu& gpu, int64_t blocks, int resident) {
  const double bytes = work.read_bytes + work.written_bytes;
  const double arithmetic = work.half_operations / gpu.half_rate + work.float_operations / gpu.float_rate +
                            work.double_operations / gpu.double_rate;
  const double tensor = work.tensor_time / gpu.tensor_rate;
  Estimate estimate{.fits_in_cache = bytes <= gpu.cache_bytes};
  const Demand memory = estimate.fits_in_cache
                            ? Demand{"the L2 cache", bytes / (kPeakCacheBytesPerCycle * gpu.multiprocessors * gpu.clock)}
                            : Demand{"memory", bytes / gpu.memory_rate};
  estimate.bound = std::ranges::max({memory, {"arithmetic", arithmetic}, {"tensor cores", tensor}}, {}, &Demand::seconds);

  // The busiest multiprocessor has this share of the work.
  const auto count = static_cast<double>(blocks);
  const double share = std::ceil(count / gpu.multiprocessors) / count;
  const double cycle = share / gpu.clock;
  const double waves = std::ceil(count / gpu.multiprocessors / std::max(resident, 1));
  const double chains = work.memory_waits * (estimate.fits_in_cache ? kCacheCycles : kMemoryCycles) + work.other_cycles;
  estimate.demands = {
      {"memory", estimate.fits_in_cache ? 0 : memory.seconds / kMemoryEfficiency},
      {"the L2 cache", work.cache_bytes / kCacheBytesPerCycle * cycle},
      {"L1 and shared memory", work.passes * cycle},
      {"instructions", work.instructions / kInstructionsPerCycle * cycle},
      {"arithmetic", arithmetic * share * gpu.multiprocessors},
      {"tensor cores", tensor * share * gpu.multiprocessors},
      {"latency", waves * (chains / count + kBlockCycles) / gpu.clock},
  };
  std::erase_if(estimate.demands, [](const Demand& demand) { return demand.seconds == 0; });
  std::ranges::stable_sort(estimate.demands, std::greater(), &Demand::seconds);
  double sum = 0;
  for (const Demand& demand : estimate.demands) sum += std::pow(demand.seconds, kOverlap);
  estimate.seconds = kLaunchSeconds + std::pow(sum, 1 / kOverlap);
  return estimate;
}

}  // namespace safecuda::report
