#include "runtime/cuda/gpu.h"

#include <array>

#include "runtime/cuda/api.h"

namespace safecuda::runtime::cuda {

const Target* present_target(int gpu) {
  if (!has_gpu()) return nullptr;
  if (gpu == kCurrentGpu) {
    // compute-sanitizer reports every call that fails, so none is made without a context.
    CUcontext context = nullptr;
    check(api().cuCtxGetCurrent(&context), "find the current context");
    gpu = 0;
    if (context != nullptr) check(api().cuCtxGetDevice(&gpu), "find the current GPU");
  }
  const int capability = capability_of(gpu);
  const Target* best = nullptr;
  for (const Target& target : targets()) {
    if (runs_on(target, capability)) best = &target;
  }
  return best;
}

// Code for a processor such as sm_90a runs on that architecture alone.
bool runs_on(const Target& target, int capability) {
  return target.processor.ends_with('a') ? capability == target.capability : capability >= target.capability;
}

std::string name_of_gpu(int gpu) {
  std::array<char, 256> name{};
  check(api().cuDeviceGetName(name.data(), name.size(), gpu), "query the GPU");
  return name.data();
}

}  // namespace safecuda::runtime::cuda
