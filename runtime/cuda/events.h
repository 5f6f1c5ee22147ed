// CUDA's events, each with a word of host memory that its stream can fill.
#pragma once

#include "runtime/cuda/failures.h"

struct CUevent_st;
struct CUstream_st;

namespace safecuda::runtime::cuda {

// Its parts are used again, and never destroyed: the word may still be on its way when the event is dropped,
// and the context may be gone.
class StreamEvent final : public Event {
 public:
  // As GpuQueue::record. The context must be current.
  StreamEvent(const Context& context, CUstream_st* stream, const void* word);
  StreamEvent(const StreamEvent&) = delete;
  StreamEvent& operator=(const StreamEvent&) = delete;
  ~StreamEvent() override;

  bool has_happened() const override;
  void wait() const override;
  uint64_t word() const override { return *parts_.word; }

  CUevent_st* handle() const { return parts_.handle; }

 private:
  struct Parts {
    CUevent_st* handle = nullptr;
    uint64_t* word = nullptr;
    bool brings_a_word = false;
  };
  class Spares;

  unsigned long long context_;
  Parts parts_;
};

}  // namespace safecuda::runtime::cuda
