// Inlines calls, and carries their results out.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

Value inline_call(Context& cx, const Callee& callee, Arguments arguments, Span span);
// With no needs given, it runs in the current group, whatever that is.
Value run_function(Context& cx, Frame& frame, const Arguments* arguments, const Needs* needs);
void execute_return(Context& cx, const Statement& statement);
// Elaborates the body on trial, and throws the code away. Calls inside it are only tried too, so the work
// grows with the depth of the calls, and not as a power of it.
Needs infer_needs(Context& cx, const Callee& callee, const Arguments* arguments, Span span,
                  Value* result = nullptr);

}  // namespace safecuda::frontend
