#include "runtime/cuda/events.h"

#include <deque>

#include "runtime/cuda/api.h"

namespace safecuda::runtime::cuda {

// They belong to the process, as the driver does.
class StreamEvent::Spares {
 public:
  static Spares& of_process() {
    static auto* const spares = new Spares;
    return *spares;
  }

  Parts take(const Context& context) {
    const OutsideCapture outside;
    const std::scoped_lock lock(mutex_);
    std::deque<Parts>& spare = by_context_[context.id];
    Parts parts;
    if (!spare.empty() &&
        (!spare.front().brings_a_word || api().cuEventQuery(spare.front().handle) == CUDA_SUCCESS)) {
      parts = spare.front();
      spare.pop_front();
      return parts;
    }
    parts.word = FailureRecords::of_process().vacant_place(context).on_host->shown.data();
    check(api().cuEventCreate(&parts.handle, CU_EVENT_DISABLE_TIMING), "make an event");
    return parts;
  }

  void give(unsigned long long context, Parts parts) {
    const std::scoped_lock lock(mutex_);
    by_context_[context].push_back(parts);
  }

 private:
  std::mutex mutex_;
  std::map<unsigned long long, std::deque<Parts>> by_context_;  // The oldest first.
};

StreamEvent::StreamEvent(const Context& context, CUstream stream, const void* word)
    : context_(context.id), parts_(Spares::of_process().take(context)) {
  parts_.brings_a_word = word != nullptr;
  if (word != nullptr)
    check(api().cuMemcpyAsync(address_of(parts_.word), address_of(word), sizeof *parts_.word, stream),
          "copy memory");
  check(api().cuEventRecord(parts_.handle, stream), "record an event");
}

StreamEvent::~StreamEvent() { Spares::of_process().give(context_, parts_); }

bool StreamEvent::has_happened() const {
  const OutsideCapture outside;
  const CUresult result = api().cuEventQuery(parts_.handle);
  if (result != CUDA_ERROR_NOT_READY) check(result, "query an event");
  return result == CUDA_SUCCESS;
}

void StreamEvent::wait() const {
  const OutsideCapture outside;
  check(api().cuEventSynchronize(parts_.handle), "wait for an event");
}

}  // namespace safecuda::runtime::cuda
