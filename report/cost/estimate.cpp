#include "report/cost/estimate.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"

namespace safecuda::report {
namespace {

// The L1 cache has these, and the shared memory that is not in use.
constexpr int64_t kLeastNearBytes = 28 << 10;
constexpr double kPeakCacheBytesPerCycle = 64;

// These are fitted to the times in bench/model.json. Cycles are those of one multiprocessor.
constexpr double kMemoryEfficiency = 0.93;
constexpr double kCacheBytesPerCycle = 32;
constexpr double kWrittenLineCycles = 4.6;  // However little of it is written.
constexpr double kPassCycles = 1.19;
constexpr double kInstructionsPerCycle = 2.9;
constexpr double kMemoryCycles = 500;
constexpr double kCacheCycles = 280;
constexpr double kChainDelay = 1.6;   // Other warps hold up a block's chain of instructions.
constexpr double kBlockCycles = 360;  // From one block's end to the start of the next in its place.
constexpr double kLaunchSeconds = 2e-6;
// The power under which resources' times add: they overlap, though less well the closer they are.
constexpr double kOverlap = 3;

}  // namespace

Occupancy occupancy_of(const Target& target, int threads, std::optional<int> registers,
                       int64_t shared_bytes) {
  const int warps = ceil_div(threads, kWarpSize);
  Occupancy occupancy{.most_warps = target.threads_per_multiprocessor / kWarpSize};
  occupancy.limits.push_back({"threads", target.blocks_by_threads(threads)});
  if (registers) occupancy.limits.push_back({"registers", blocks_by_registers(threads, *registers)});
  if (shared_bytes > 0)
    occupancy.limits.push_back({"shared memory", target.blocks_by_shared_bytes(shared_bytes)});
  occupancy.limits.push_back({"blocks", target.blocks_per_multiprocessor});
  std::ranges::stable_sort(occupancy.limits, {}, &Occupancy::Limit::blocks);
  occupancy.warps = occupancy.blocks() * warps;
  return occupancy;
}

CacheShares cache_shares(const Gpu& gpu, const Target& target, int64_t blocks, int resident,
                         int64_t shared_bytes) {
  const auto running =
      static_cast<double>(std::min<int64_t>(blocks, std::max(resident, 1) * gpu.multiprocessors));
  const double near =
      static_cast<double>(target.shared_bytes + kLeastNearBytes) / std::ceil(running / gpu.multiprocessors);
  return {near - static_cast<double>(shared_bytes), gpu.cache_bytes / running};
}

Estimate estimate_of(const Work& work, const Gpu& gpu, int64_t blocks, int resident) {
  const double bytes = work.read_bytes + work.written_bytes;
  const double arithmetic = work.half_operations / gpu.half_rate + work.float_operations / gpu.float_rate +
                            work.double_operations / gpu.double_rate;
  const double tensor = work.tensor_time / gpu.tensor_rate;
  Estimate estimate{.fits_in_cache = bytes <= gpu.cache_bytes};
  const ResourceTime memory =
      estimate.fits_in_cache
          ? ResourceTime{"the L2 cache", bytes / (kPeakCacheBytesPerCycle * gpu.multiprocessors * gpu.clock)}
          : ResourceTime{"memory", bytes / gpu.memory_rate};
  estimate.bound = std::ranges::max({memory, {"arithmetic", arithmetic}, {"tensor cores", tensor}}, {},
                                    &ResourceTime::seconds);

  // The busiest multiprocessor has this share of the work.
  const auto count = static_cast<double>(blocks);
  const double share = std::ceil(count / gpu.multiprocessors) / count;
  const double cycle = share / gpu.clock;
  const double waves = std::ceil(count / gpu.multiprocessors / std::max(resident, 1));
  const double chains = work.memory_waits * (estimate.fits_in_cache ? kCacheCycles : kMemoryCycles) +
                        work.other_cycles * kChainDelay;
  estimate.demands = {
      {"memory",
       estimate.fits_in_cache ? 0 : (bytes + work.evicted_bytes) / gpu.memory_rate / kMemoryEfficiency},
      {"the L2 cache",
       std::max(work.cache_bytes / kCacheBytesPerCycle, work.written_lines * kWrittenLineCycles) * cycle},
      {"L1 and shared memory", work.passes * kPassCycles * cycle},
      {"instructions", work.instructions / kInstructionsPerCycle * cycle},
      {"arithmetic", arithmetic * share * gpu.multiprocessors},
      {"tensor cores", tensor * share * gpu.multiprocessors},
      {"starting blocks", count / gpu.clock},
      {"latency", waves * (chains / count + kBlockCycles) / gpu.clock},
  };
  std::erase_if(estimate.demands, [](const ResourceTime& demand) { return demand.seconds == 0; });
  std::ranges::stable_sort(estimate.demands, std::greater(), &ResourceTime::seconds);
  double sum = 0;
  for (const ResourceTime& demand : estimate.demands) sum += std::pow(demand.seconds, kOverlap);
  estimate.seconds = kLaunchSeconds + std::pow(sum, 1 / kOverlap);
  return estimate;
}

}  // namespace safecuda::report
