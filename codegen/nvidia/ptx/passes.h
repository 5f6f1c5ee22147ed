// The passes that steer round what instruction selection or ptxas would do, in the order of running.
#pragma once

#include "codegen/llvm/module.h"

namespace safecuda::codegen::emit {

// Folds the pinned floats that have become constant, as the hardware would, and keeps only the pins that
// still matter.
KernelPass release_floats;

// Keeps the choices between floats that would be compiled wrongly. It needs the operands laid bare.
KernelPass keep_choices;

// ptxas computes `ex2.approx` and its kin itself where it knows the operand, and its last bits are not the
// hardware's. `fast::` and libdevice's functions would then give two results for one argument. So an operand
// that it might know is mixed with a zero that it cannot.
KernelPass keep_approximations;

// ptxas drops a loop that has no effect, such as `while (i >= n) {}`, and so runs code that was proved safe
// only for threads that leave the loop. Each such loop gets an effect.
KernelPass keep_endless_loops;

// Computes `half` and `bfloat16` two at a time. It comes after accesses have merged, which shows the pairs.
KernelPass pair_halves;

// Moves the arithmetic of each cp.async above the wait for its slot.
KernelPass hoist_addresses;

// Spells out relaxed stores and atomics whose results are not used, and gives streaming accesses their cache
// operator, which LLVM cannot ask for.
KernelPass spell_accesses;

// A store of a register that is wider than the store keeps its low bits. But where a float instruction made
// the value, ptxas converts it to an integer. So such a register is stored through one that is declared an
// integer, which costs no instruction. Instruction selection makes these stores, so this works on the PTX.
std::string keep_low_bits(llvm::StringRef ptx);

}  // namespace safecuda::codegen::emit
