// Elaborates an entry point: its launch plan, the setup code that the launcher runs, and its body.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

// A kernel or a host function, elaborated once for each instance. Gives its position in the module, or
// nothing if it has an error. The arguments are those of a launch, if it has one.
std::optional<size_t> instantiate_entry_point(Program& program, const Callee& entry,
                                              const Arguments* arguments);
// Lambdas and overloads give instances that are spelled alike.
std::string unique_entry_name(Program& program, const std::string& name);
// Runs the passes, and adds the function to the module unless it has an error.
void finish_function(Context& cx);

}  // namespace safecuda::frontend
