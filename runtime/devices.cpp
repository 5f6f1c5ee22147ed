#include "runtime/devices.h"

#include "runtime/cuda/backend.h"

namespace safecuda::runtime {

const Backend& gpu_backend() {
  static constexpr cuda::Backend kCuda;
  return kCuda;
}

}  // namespace safecuda::runtime
