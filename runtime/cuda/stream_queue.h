// A caller's CUDA stream as a queue.
#pragma once

#include "runtime/cuda/modules.h"

struct CUstream_st;

namespace safecuda::runtime::cuda {

// All that does not wait can be captured in a CUDA graph.
class StreamQueue final : public GpuQueue {
 public:
  // Works in the thread's current context. If there is none, or it is not on the GPU named, it works in that
  // GPU's primary context, which PyTorch and the CUDA runtime share. Throws UsageError where there is no GPU.
  explicit StreamQueue(void* stream = nullptr, int gpu = kCurrentGpu, Allocator* allocator = nullptr);
  ~StreamQueue() override;

  int memory() const override { return context_.gpu; }
  std::optional<std::string> why_unreachable(const void* data, int64_t bytes, int memory) const override;
  Memory allocate(int64_t bytes) override;
  void zero(void* to, int64_t bytes) override;
  void copy(void* to, const void* from, int64_t bytes) override;
  void write(void* to, const void* host, int64_t bytes) override;
  void read(void* host, const void* from, int64_t bytes) override;
  void submit(const Kernel& kernel, Binding& binding) override;
  void wait() override;
  double seconds_of(const std::function<void()>& submit_work) override;

  bool is_capturing() const override;
  void wait_for_every_stream() override;  // Of the queue's context.
  int64_t size_grid(const Kernel& kernel, Binding& binding) const override;
  Lane lane() const override;
  std::unique_ptr<Event> record(const void* word) override;
  void follow(const Event& event) override;

 private:
  void release(void* memory) noexcept override;
  void* ask_allocator(int64_t bytes);
  void start(const Kernel& kernel, Binding& binding);

  CUstream_st* stream_;
  Allocator* allocator_;
  Context context_;
  CUctx_st* displaced_ = nullptr;  // The thread's own context, where it was on another GPU.
};

}  // namespace safecuda::runtime::cuda
