// The checker: proves a module safe, or says why it is not.
#pragma once

#include "base/options.h"
#include "ir/function.h"

namespace safecuda::checker {

// Each function that it accepts becomes Checked. It also inserts barriers, lays out shared memory, marks each
// Check that it proves, and records what it learned on the operations. A rejected kernel is left fit for the
// CPU device, which can replay its example.
void check(ir::Module& module, const Options& options, Diagnostics& diagnostics);

// For an editor: only lays out shared memory, and gives the levels of the Uniforms at `asked` that may not
// hold.
std::vector<ir::Level> survey(ir::Module& module, const Options& options, Span asked);

}  // namespace safecuda::checker
