// How many blocks run at once, and how long a launch takes: the roofline's bound, and a prediction.
#pragma once

#include "report/cost/profile.h"
#include "target/models/gpus.h"

namespace safecuda::report {

struct Occupancy {
  struct Limit {
    std::string_view resource;  // "threads", "registers", "shared memory" or "blocks".
    int blocks = 0;
  };

  std::vector<Limit> limits;  // The tightest first.
  int warps = 0;
  int most_warps = 0;

  int blocks() const { return limits[0].blocks; }
};

Occupancy occupancy_of(const Target& target, int threads, std::optional<int> registers, int64_t shared_bytes);

// How long one resource alone would take.
struct ResourceTime {
  std::string_view resource;
  double seconds = 0;
};

struct Estimate {
  ResourceTime bound;  // By device memory, the cache, arithmetic or the tensor cores, at their peak.
  std::vector<ResourceTime> demands;  // The greatest first.
  double seconds = 0;
  bool fits_in_cache = false;  // Then the launch is taken to find its data there.
};

// `resident` blocks fit on one multiprocessor.
CacheShares cache_shares(const Gpu& gpu, const Target& target, int64_t blocks, int resident,
                         int64_t shared_bytes);
Estimate estimate_of(const Work& work, const Gpu& gpu, int64_t blocks, int resident);

}  // namespace safecuda::report
