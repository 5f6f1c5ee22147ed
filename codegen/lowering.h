// What the passes that lower one variant of one kernel have in common.
#pragma once

#include "base/target.h"
#include "ir/abi.h"

namespace safecuda::codegen {

struct Lowering {
  ir::Function& kernel;
  const Target& target;
  ir::Variant variant;
  Diagnostics& diagnostics;  // An error ends the lowering after the pass that reports it.
  // The most slots of a ring that the compiler makes. Where shared memory runs out, lowering starts again
  // with fewer, down to 0, which asks every pass for as little as it can do with.
  int deepest_ring = 0;
};

}  // namespace safecuda::codegen
