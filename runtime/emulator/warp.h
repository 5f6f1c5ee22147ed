// The meaning of shuffles and votes.
#pragma once

#include "runtime/emulator/block.h"

namespace safecuda::runtime::emulator {

// Gives each lane its result of an Exchange at which they all wait.
void exchange(std::span<Thread> lanes, const Instruction& instruction);

}  // namespace safecuda::runtime::emulator
