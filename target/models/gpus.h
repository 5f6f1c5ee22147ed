// The models of GPU whose speeds are known.
#pragma once

#include "target/target.h"

namespace safecuda {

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

}  // namespace safecuda
