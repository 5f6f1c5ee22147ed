// The CPU device: runs a kernel's ir, checked or not, and watches for every fault that the checker rules out.
#pragma once

#include <functional>
#include <limits>
#include <string_view>

#include "base/error.h"
#include "emulator/fault.h"
#include "ir/function.h"
#include "ir/launch.h"

namespace safecuda::emulator {

// One block, or one of its threads.
struct Traced {
  int64_t block = 0;
  std::optional<int> thread{};
};

// When an asynchronous copy moves its bytes: as it is issued, or at the wait that covers it.
enum class Finish : uint8_t { Early, Late };

struct Settings {
  std::function<void(std::string_view)> print{};  // Takes the output of `printf`.
  // A step is one thread's start, or one iteration of a loop in one thread.
  int64_t step_limit = std::numeric_limits<int64_t>::max();
  std::optional<Traced> traced{};
  std::function<void(Span, int thread, std::string_view)> trace{};  // Takes each step of those threads.
  std::function<void(int64_t finished_blocks)>
      progress{};  // Called after each block, and every so many steps.
  Finish finish = Finish::Late;
  bool stops_at_fault = false;  // Soon after the first.
};

struct StepLimitReached : LaunchError {
  explicit StepLimitReached(std::vector<Fault> met)
      : LaunchError("the kernel ran past its limit of steps"), faults(std::move(met)) {}

  std::vector<Fault> faults;
};

// Gives the first fault of each kind, in the order met. Only threads that can never go on end the run early.
// Shared memory must have been laid out. Throws LaunchError for a kernel that holds `asm`.
std::vector<Fault> run(const ir::Function& kernel, const Launch& launch, const Settings& settings = {});

}  // namespace safecuda::emulator
