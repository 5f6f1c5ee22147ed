// Tests, on a run's values, the program's checks and all that the checker proved or recorded.
#pragma once

#include "emulator/core/run.h"

namespace safecuda::emulator {

// Each takes an instruction of the opcode that it names.
void report_failed_check(Run& run, const Thread& thread, const Instruction& instruction);
void test_exact(Run& run, const Thread& thread, const Instruction& instruction);
void test_range(Run& run, const Thread& thread, const Instruction& instruction);
void test_uniform(Run& run, Block& block, const Thread& thread, const Instruction& instruction);
void test_relayed(Run& run, Block& block, const Thread& thread, const Instruction& instruction);

}  // namespace safecuda::emulator
