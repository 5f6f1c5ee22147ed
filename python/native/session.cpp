#include "python/native/session.h"

#include <unistd.h>

#include "base/interruption.h"
#include "runtime/devices.h"

namespace safecuda::python {
namespace {

// Python runs signals' handlers only on the main thread.
void run_signal_handlers() {
  if (gettid() != getpid()) return;
  const nb::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace

Session::Session() { set_interruption_check(run_signal_handlers); }

Session::~Session() {
  set_interruption_check(nullptr);
  stop_watching();
}

void Session::before_launch_on(int gpu) {
  if (watch_) watch_->let_it_finish();
  if (used_gpus_.test(gpu)) return;
  // The driver starts first, so that a process with no GPU has no thread.
  runtime::with_gpu_queue({.gpu = gpu}, [](runtime::GpuQueue&) {});
  const bool is_first = used_gpus_.none();
  used_gpus_.set(gpu);
  if (!is_first || is_closed_) return;
  watch_ = std::make_unique<Watch>();
  nb::module_::import_("safecuda._session").attr("on_first_launch")();
}

void Session::tell(unsigned long thread, nb::handle type) {
  if (!runtime::gpu_backend().failures().has_any()) return;
  PyThreadState_SetAsyncExc(thread, type.ptr());
  told_.push_back(thread);
}

void Session::withdraw_if_raised() {
  if (told_.empty() || runtime::gpu_backend().failures().has_any()) return;
  for (const unsigned long thread : std::exchange(told_, {})) PyThreadState_SetAsyncExc(thread, nullptr);
}

void Session::wait() const {
  const std::bitset<kMaxGpus> gpus = used_gpus_;
  const nb::gil_scoped_release unlocked;
  for (size_t gpu = 0; gpu < kMaxGpus; gpu++) {
    if (gpus[gpu])
      runtime::with_gpu_queue({.gpu = static_cast<int>(gpu)},
                              std::mem_fn(&runtime::GpuQueue::wait_for_every_stream));
  }
}

void Session::synchronize() {
  // Where the GPU cannot be waited for, as during a capture, a failed check still comes first.
  std::exception_ptr problem;
  try {
    wait();
  } catch (const LaunchError&) {
    problem = std::current_exception();
  }
  const std::vector<runtime::LaunchFault> faults = [] {
    const nb::gil_scoped_release unlocked;
    return runtime::gpu_backend().failures().take_all();
  }();
  withdraw_if_raised();
  runtime::LaunchFault::throw_together(faults);
  if (problem) std::rethrow_exception(problem);
}

void Session::stop_watching() {
  Watch* watch = watch_.release();
  // A forked child has the object, and not its thread.
  if (watch == nullptr || watch->is_inherited()) return;
  const nb::gil_scoped_release unlocked;
  delete watch;
}

bool Session::close() {
  is_closed_ = true;
  const bool is_own = watch_ && !watch_->is_inherited();
  stop_watching();
  if (!is_own) return false;
  try {
    wait();  // For what kernels print.
  } catch (const LaunchError& error) {
    std::fprintf(stderr, "%s\n", error.what());
  }
  const nb::gil_scoped_release unlocked;
  return runtime::gpu_backend().failures().report_untaken();
}

}  // namespace safecuda::python
