// Elaborates an entry point: its launch plan, the setup code that the launcher runs, and its body.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

// A kernel or a host function. Gives its position in the module, or nothing if it has an error.
std::optional<size_t> elaborate_entry_point(Program& program, const Callee& entry,
                                            const Arguments* launch_arguments);
// Runs the passes, and adds the function to the module unless it has an error.
void finish_function(Context& cx);
// The same, but each instance is elaborated once. With no arguments, it is an entry point of the module.
std::optional<size_t> instantiate_kernel(Program& program, const Callee& kernel, const Arguments* arguments);

}  // namespace safecuda::frontend
