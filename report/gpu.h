// The GPUs that a report can assume, and how many blocks fit on one of their multiprocessors.
#pragma once

#include <optional>
#include <vector>

#include "target/target.h"

namespace safecuda::report {

// The maker's peak figures, without sparsity. Rates are for one second, and a fused multiply-add counts as
// two.
struct Gpu {
  std::string_view key;  // As `--gpu` spells it, and a part of the name that the driver gives.
  std::string_view name;
  std::string_view driver_name;  // Of the very model that has these figures.
  int capability = 0;
  int multiprocessors = 0;
  double clock = 0;
  double memory_rate = 0;  // In bytes.
  double cache_bytes = 0;
  double half_rate = 0;
  double float_rate = 0;
  double double_rate = 0;
  double tensor_rate = 0;  // On 16-bit floats, adding in 32 bits.
};

std::span<const Gpu> gpus();

// The first of the target's GPUs whose key is in `name`, or else its reference GPU. A target with none takes
// those of the nearest before it.
const Gpu& gpu_for(const Target& target, std::string_view name = {});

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

}  // namespace safecuda::report
