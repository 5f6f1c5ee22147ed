// The numbers that `check` reports for a kernel.
#pragma once

#include "ir/function.h"

namespace safecuda::driver {

// Barriers and checks are places in the code, with calls inlined and before unrolling.
struct Figures {
  std::string name;
  int threads = 0;
  int64_t shared_bytes = 0;
  int barriers = 0;
  int runtime_checks = 0;
};

Figures figures_of(const ir::Function& checked);

}  // namespace safecuda::driver
