// The one place that chooses the back end for this process's GPUs.
#pragma once

#include "runtime/launch/backend.h"

namespace safecuda::runtime {

const Backend& gpu_backend();

// Null where there is no GPU to run on.
inline const Target* present_target() { return gpu_backend().target_of(kCurrentGpu); }

// By reference, since a launch has no time to allocate a copy of `work`.
template <typename Work>
void with_gpu_queue(const Stream& stream, const Work& work) {
  gpu_backend().with_queue(stream, std::cref(work));
}

}  // namespace safecuda::runtime
