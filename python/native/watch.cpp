#include "python/native/watch.h"

#include <algorithm>
#include <bit>
#include <condition_variable>
#include <csignal>

#include "python/native/hooks.h"
#include "runtime/devices.h"

namespace safecuda::python {
namespace {

using Held = runtime::GpuFailures::Held;

constexpr std::chrono::milliseconds kBetweenLooks{10};

nb::object from_session(const char* name) { return nb::module_::import_("safecuda._session").attr(name); }

// With no frame the interpreter is ending, and would print the exception and exit with 0.
int raise_in_main_thread(void* launcher) {
  if (PyEval_GetFrame() == nullptr || !runtime::gpu_backend().failures().has_any()) return 0;
  try {
    from_session("raise_in_main_thread")(std::bit_cast<intptr_t>(launcher));
    return 0;
  } catch (nb::python_error& error) {
    error.restore();
    return -1;
  }
}

// The pending call needs no GIL, so it is queued even if the reader holds that while it waits. Asking for the
// GIL then makes such a reader look at the queue, once the GPU has tired of holding the launch.
void announce(pid_t launcher) {
  Py_AddPendingCall(raise_in_main_thread, std::bit_cast<void*>(intptr_t{launcher}));
  const nb::gil_scoped_acquire locked;
  try {
    from_session("raise_in_worker")(launcher);
  } catch (nb::python_error& error) {
    error.discard_as_unraisable("announcing a failed check");
  }
}

// A failure is announced at the second look. A program that goes straight on to wait for the GPU thus gets
// the exception from that wait, and not from the lines that lead to it.
void look_until(const std::stop_token& stop, std::atomic<bool>& is_announcing) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, nullptr);
  runtime::GpuFailures& failures = runtime::gpu_backend().failures();
  std::vector<Held> seen;
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopping;
  while (!stopping.wait_for(lock, stop, kBetweenLooks, [&] { return stop.stop_requested(); })) {
    const std::vector<Held> before = std::exchange(seen, failures.held());
    const auto was_seen = [&](const Held& held) {
      return std::ranges::count(before, held.failure, &Held::failure) != 0;
    };
    for (const Held& held : seen) {
      if (!was_seen(held)) continue;
      is_announcing = true;
      announce(held.launcher);
      failures.release(held);
      is_announcing = false;
      is_announcing.notify_all();
    }
    // Those have been released, and their records may fail again before the next look.
    std::erase_if(seen, was_seen);
  }
}

}  // namespace

Watch::Watch() : thread_(look_until, std::ref(*is_announcing_)) {
  runtime::gpu_backend().failures().set_watched(true);
}

void Watch::let_it_finish() const {
  if (!*is_announcing_ || is_inherited() || std::this_thread::get_id() == thread_.get_id()) return;
  const std::shared_ptr<std::atomic<bool>> is_announcing =
      is_announcing_;  // Another thread may end the watch.
  const nb::gil_scoped_release unlocked;
  is_announcing->wait(true);
}

Watch::~Watch() { runtime::gpu_backend().failures().set_watched(false); }

}  // namespace safecuda::python
