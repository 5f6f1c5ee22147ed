// The passes for rings and copies, and those of their steps that have files of their own.
#pragma once

#include "codegen/interfaces/lowering.h"

namespace safecuda::codegen {

// Turns the loads that feed an Mma in a loop into Copies through a ring, some iterations ahead.
void pipeline_loops(const Lowering& lowering);

// Replaces pipelines, Copies and teams' `REGS` with instructions. The next two are steps of it.
void lower_pipelines(const Lowering& lowering);

// Sends accumulators to global memory through TMA, where shared memory has room to stage them.
void store_through_tma(const Lowering& lowering);

// Makes the members of each team take the registers that their `REGS` ask for.
void move_registers(const Lowering& lowering);

// A wgmma that was planned for more registers than its group gets cannot be assembled. This takes `REGS` off
// the groups of `source` that did not gain theirs once it was lowered, and says whether there were any.
bool forget_unmoved_registers(const Function& lowered, Function& source);

}  // namespace safecuda::codegen
