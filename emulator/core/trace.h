// Says in words what a thread has just done.
#pragma once

#include "emulator/core/block.h"

namespace safecuda::emulator {

// Whether a trace shows the operation: as its region begins if it has a body, and otherwise once it is done.
bool is_traced(const ir::Function& kernel, const ir::Op& op);
bool has_body(const ir::Op& op);

// For a Trace instruction. Empty if nothing happened, as where an access is skipped.
std::string describe_step(const ir::Function& kernel, const Bytecode& bytecode, const Thread& thread,
                          const Instruction& trace);

// The first thread of the group that performs a Trace's operation as one, or else the thread itself.
int speaker_of(const Bytecode& bytecode, const Thread& thread, const Instruction& trace);

}  // namespace safecuda::emulator
