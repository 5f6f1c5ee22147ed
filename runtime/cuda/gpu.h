// The GPUs of this machine. Asking about them does not start the driver.
#pragma once

#include <string>

#include "target/target.h"

namespace safecuda::runtime::cuda {

// The GPU of the thread's current context, or else GPU 0.
inline constexpr int kCurrentGpu = -1;

// The best target that the GPU can run. Null where there is no driver or GPU, or it is older than every
// target.
const Target* present_target(int gpu = kCurrentGpu);

std::string name_of_gpu(int gpu);

// A process that is about to use a GPU calls this first, so that the driver is not started twice, once in a
// child to answer the questions above.
void start_driver();

}  // namespace safecuda::runtime::cuda
