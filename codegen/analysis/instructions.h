// Which of the hardware's engines a lowered kernel uses.
#pragma once

#include "base/target.h"
#include "ir/function.h"

namespace safecuda::codegen {

struct Engines {
  bool multiplies = false;       // It uses the tensor cores.
  bool async_proxy = false;      // TMA or wgmma touch its shared memory.
  bool copies = false;           // It uses cp.async.
  bool eight_bit_pairs = false;  // It multiplies fp8, or signed by unsigned bytes.
};

Engines engines_of(const ir::Function& kernel);

// The lowest version that has all its instructions, times ten.
int ptx_version_for(const ir::Function& kernel, const Target& target);

}  // namespace safecuda::codegen
