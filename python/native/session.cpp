#include "python/native/session.h"

#include <utility>

#include "base/error.h"
#include "runtime/cuda/stream_queue.h"

namespace safecuda::python {

std::shared_ptr<const runtime::Program> Session::adopt(runtime::Program program) {
  const auto drop = [this](const runtime::Program* dropped) {
    programs_.erase(dropped);
    for (const auto& entry : dropped->functions()) {
      // Unloading waits for the launches in flight.
      if (const auto* kernel = dynamic_cast<const runtime::Kernel*>(entry.get())) kernel->modules().unload();
      collect_failure(*entry);
    }
    delete dropped;
  };
  std::shared_ptr<const runtime::Program> adopted(new runtime::Program(std::move(program)), drop);
  programs_.insert(adopted.get());
  return adopted;
}

void Session::before_launch(int memory) {
  if (memory >= 0) used_gpus_.set(memory);
  throw_collected();
}

void Session::synchronize() {
  set_failures_aside();
  throw_collected();
}

void Session::set_failures_aside() {
  {
    const std::bitset<kMaxGpus> gpus = used_gpus_;
    const nb::gil_scoped_release unlocked;
    for (size_t gpu = 0; gpu < kMaxGpus; gpu++) {
      if (gpus[gpu]) runtime::cuda::StreamQueue(nullptr, static_cast<int>(gpu)).wait_for_every_stream();
    }
  }
  for (const runtime::Program* program : programs_) {
    for (const auto& entry : program->functions()) collect_failure(*entry);
  }
}

void Session::collect_failure(const runtime::Entry& entry) noexcept {
  try {
    entry.throw_failed_check();
  } catch (const std::exception& failure) {
    if (!collected_.empty()) collected_ += '\n';
    collected_ += failure.what();
  }
}

void Session::throw_collected() {
  if (!collected_.empty()) throw LaunchError(std::exchange(collected_, {}));
}

}  // namespace safecuda::python
