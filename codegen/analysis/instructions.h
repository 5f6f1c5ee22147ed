// Which of the hardware's engines a lowered kernel uses.
#pragma once

#include "ir/function.h"
#include "target/target.h"

namespace safecuda::codegen {

struct Engines {
  bool multiplies = false;   // It uses the tensor cores.
  bool async_proxy = false;  // TMA or wgmma touch its shared memory.
  bool copies = false;       // It uses cp.async.
  bool arrives_remotely = false;
  bool moves_registers = false;
  bool late_products = false;  // It uses mma.sync on fp8, or wgmma on signed by unsigned bytes.
};

Engines engines_of(const ir::Function& kernel);

// The lowest version that has all its instructions and parameters, times ten.
int ptx_version_for(const ir::Function& kernel, const Target& target);

}  // namespace safecuda::codegen
