// The numbers that `check` reports for a kernel.
#pragma once

#include "ir/function.h"

namespace safecuda::driver {

// Barriers and checks are places in the code, with calls inlined and before unrolling.
struct Figures {
  int barriers = 0;
  int runtime_checks = 0;
};

Figures figures_of(const ir::Function& checked);

}  // namespace safecuda::driver
