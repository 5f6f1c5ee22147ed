// A thread that turns a check which fails on a GPU into an exception, before the launch is let end. Whatever
// waits for that launch, in any library, then returns to an interpreter that raises at once.
#pragma once

#include <unistd.h>

#include <atomic>
#include <memory>
#include <thread>

namespace safecuda::python {

// safecuda/_session.py chooses the thread that raises, and raises.
class Watch {
 public:
  Watch();
  // The caller must not hold the GIL, nor be a forked child of the process that made it.
  ~Watch();

  bool is_inherited() const { return process_ != getpid(); }

  // For a caller with the GIL, before it launches. The thread sees no new failure while it waits for the GIL
  // to announce an old one, and the caller may go on to hold that until its own launch has ended.
  void let_it_finish() const;

 private:
  pid_t process_ = getpid();
  std::shared_ptr<std::atomic<bool>> is_announcing_ = std::make_shared<std::atomic<bool>>();
  std::jthread thread_;
};

}  // namespace safecuda::python
