// The meaning of shuffles and votes.
#pragma once

#include "emulator/core/block.h"

namespace safecuda::emulator {

// Gives each lane its result of an Exchange at which they all wait.
void exchange(std::span<Thread> lanes, const Instruction& instruction);

}  // namespace safecuda::emulator
