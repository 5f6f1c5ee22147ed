// A thread that turns a check which fails on a GPU into an exception, before the launch is let end. Whatever
// waits for that launch, in any library, then returns to an interpreter that raises at once.
#pragma once

#include <unistd.h>

#include <thread>

namespace safecuda::python {

// safecuda/_session.py chooses the thread that raises, and raises.
class Watch {
 public:
  Watch();
  // The caller must not hold the GIL, nor be a forked child of the process that made it.
  ~Watch();

  bool is_inherited() const { return process_ != getpid(); }

 private:
  pid_t process_ = getpid();
  std::jthread thread_;
};

}  // namespace safecuda::python
