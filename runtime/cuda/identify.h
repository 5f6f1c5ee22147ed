// What can be known of a GPU without starting the driver in this process, which would leave its forked
// children with no GPU.
#pragma once

#include <array>

namespace safecuda::runtime::cuda {

struct GpuIdentity {
  int capability = 0;  // 0 where there is no such GPU.
  std::array<char, 256> name{};
};

// `gpu` may be kCurrentGpu.
GpuIdentity identify_gpu(int gpu);

// Where there is one. From then on it answers directly.
void start_driver();

}  // namespace safecuda::runtime::cuda
