// Says in words what a thread has just done.
#pragma once

#include "emulator/core/block.h"

namespace safecuda::emulator {

// Whether a trace shows the operation: as its region begins if it has a body, and otherwise once it is done.
bool is_traced(const ir::Function& kernel, const ir::Op& op);
bool has_body(const ir::Op& op);

// Runs a Trace instruction.
void trace_step(const Run& run, const Thread& thread, const Instruction& trace);

}  // namespace safecuda::emulator
