// What a run on the CPU device is asked to do beyond its launch.
#pragma once

#include <functional>
#include <limits>
#include <string_view>

#include "base/error.h"
#include "emulator/common/fault.h"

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
  std::function<void(int64_t finished_blocks)> progress{};  // After each block, and every so many steps.
  Finish finish = Finish::Late;
  bool stops_at_fault = false;  // Soon after the first.
  // For an array in scratch memory: a flag for each byte, set once something has written it. Else null.
  std::function<uint8_t*(const void* array)> written_flags{};
};

struct StepLimitReached : LaunchError {
  explicit StepLimitReached(std::vector<Fault> met)
      : LaunchError("the kernel ran past its limit of steps"), faults(std::move(met)) {}

  std::vector<Fault> faults;
};

}  // namespace safecuda::emulator
