// NVIDIA's assembler, which only a cubin needs: at a launch, the driver assembles PTX itself.
#pragma once

#include <string>

#include "target/target.h"

namespace safecuda::driver {

// Of one thread.
struct RegisterUse {
  int count = 0;
  int spilled_bytes = 0;
  int local_bytes = 0;  // Spills, and arrays that could not stay in registers.
};

struct Assembled {
  std::string cubin;
  std::string log;  // With each kernel's registers and spills.

  // The lines of the log that warn, or say that ptxas had to slow the code down.
  std::string complaints() const;
  RegisterUse registers() const;  // Of the first kernel.
};

bool has_ptxas();

// Runs $SAFECUDA_PTXAS, or else the ptxas found when safecuda was built, or else the one on the PATH. Throws
// UsageError if there is none, or it refuses the PTX.
Assembled assemble(std::string_view ptx, const Target& target);

}  // namespace safecuda::driver
