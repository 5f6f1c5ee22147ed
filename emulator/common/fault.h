// What went wrong while a kernel ran.
#pragma once

#include <string>
#include <vector>

#include "base/diagnostic.h"

namespace safecuda::emulator {

enum class FaultKind : uint8_t {
  FailedCheck,  // A run-time check. A GPU reports only this kind; the rest come from the CPU device.
  OutOfBounds,  // An access outside its array, or a failed Check that was marked as proved.
  Race,
  Divergence,
  Deadlock,
  UnwrittenRead,
  FalseFact,  // Something that the checker recorded, or had to prove, does not hold.
  Misuse,     // Lowered code breaks a rule of the hardware.
};

struct Fault {
  FaultKind kind = FaultKind::FailedCheck;
  Span span;
  std::string message;
  int64_t block = 0;
  int thread = 0;
  std::vector<Note> notes{};
};

}  // namespace safecuda::emulator
