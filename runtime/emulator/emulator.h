// The CPU device: runs a kernel's ir, checked or not, and watches for every fault that the checker rules out.
#pragma once

#include <functional>
#include <limits>
#include <string_view>

#include "base/error.h"
#include "ir/function.h"
#include "runtime/fault.h"
#include "runtime/launch.h"

namespace safecuda::runtime::emulator {

struct Settings {
  std::function<void(std::string_view)> print{};  // Takes the output of `printf`.
  // A step is one thread's start, or one iteration of a loop in one thread.
  int64_t step_limit = std::numeric_limits<int64_t>::max();
};

struct StepLimitReached : LaunchError {
  explicit StepLimitReached(std::vector<Fault> met)
      : LaunchError("the kernel ran past its limit of steps"), faults(std::move(met)) {}

  std::vector<Fault> faults;
};

// Gives the first fault of each kind, in the order met. Only threads that can never go on end the run early.
// Shared memory must have been laid out. Throws LaunchError for a kernel that holds `asm`.
std::vector<Fault> run(const ir::Function& kernel, const Launch& launch, const Settings& settings = {});

}  // namespace safecuda::runtime::emulator
