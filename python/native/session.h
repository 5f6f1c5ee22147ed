// What the package keeps between calls, so that a run-time check that fails on a GPU always reaches its user.
#pragma once

#include <bitset>
#include <memory>

#include "python/native/hooks.h"
#include "python/native/watch.h"

namespace safecuda::python {

// The GIL guards it.
class Session {
 public:
  Session();
  ~Session();

  const Hooks& hooks() const { return hooks_; }

  void before_launch_on(int gpu);

  // If a check has failed, has that thread raise `type` when it next runs Python.
  void tell(unsigned long thread, nb::handle type);
  // A failure is raised once, so whatever may have taken one calls this before any Python runs.
  void withdraw_if_raised();

  // Waits for every GPU that has been launched on, and throws all the checks that have failed.
  void synchronize();
  void wait() const;

  // For the end of the process: stops watching, and prints the failures that nothing has raised. Says whether
  // there were any.
  bool close();

 private:
  static constexpr size_t kMaxGpus = 256;

  void stop_watching();

  Hooks hooks_;
  std::bitset<kMaxGpus> used_gpus_;
  std::unique_ptr<Watch> watch_;  // From the first launch on a GPU.
  std::vector<unsigned long> told_;
  bool is_closed_ = false;
};

}  // namespace safecuda::python
