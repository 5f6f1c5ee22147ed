// What the passes that lower one variant of one kernel have in common.
#pragma once

#include "ir/nvidia/abi.h"
#include "target/target.h"

namespace safecuda::codegen {

struct Lowering {
  ir::Function& kernel;
  const Target& target;
  ir::Variant variant;
  Diagnostics& diagnostics;  // An error ends the lowering after the pass that reports it.
  // The most slots of a ring that the compiler makes. Where shared memory runs out, lowering starts again
  // with fewer, down to 0.
  int deepest_ring = 0;
  // Lowering also starts again without them, if they are more than a launch can carry.
  bool makes_tensor_maps = true;

  // Whether every pass must do with as little shared memory as it can.
  bool is_frugal() const { return deepest_ring == 0; }
};

}  // namespace safecuda::codegen
