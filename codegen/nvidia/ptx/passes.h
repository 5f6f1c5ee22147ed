// The LLVM passes that steer round what instruction selection or ptxas would do, in the order of running.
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

// Spells out relaxed stores, and gives streaming accesses their cache operator, which LLVM cannot ask for.
KernelPass spell_accesses;

}  // namespace safecuda::codegen::emit
