// The checker: proves a module safe, or says why it is not.
#pragma once

#include "base/options.h"
#include "ir/function.h"

namespace safecuda::checker {

// Also inserts barriers, lays out shared memory, marks each Check that it proves, and records what it
// learned on the operations. A rejected kernel is left fit for the CPU device, which can replay its example.
void check(ir::Module& module, const Options& options, Diagnostics& diagnostics);

}  // namespace safecuda::checker
