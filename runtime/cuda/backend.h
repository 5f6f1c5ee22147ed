// NVIDIA's GPUs, through the CUDA driver.
#pragma once

#include "runtime/cuda/identify.h"
#include "runtime/cuda/stream_queue.h"

namespace safecuda::runtime::cuda {

class Backend final : public runtime::Backend {
 public:
  const Target* target_of(int gpu) const override { return target_for(identify_gpu(gpu).capability); }
  std::string name_of(int gpu) const override { return identify_gpu(gpu).name.data(); }
  void start() const override { start_driver(); }

  void with_queue(const Stream& stream, const std::function<void(GpuQueue&)>& work) const override {
    StreamQueue queue(stream.handle, stream.gpu, stream.allocator);
    work(queue);
  }
  std::unique_ptr<GpuKernel> adopt(const Kernel& kernel) const override {
    return std::make_unique<Modules>(kernel);
  }
  GpuFailures& failures() const override { return FailureRecords::of_process(); }
};

}  // namespace safecuda::runtime::cuda
