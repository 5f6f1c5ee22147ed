// Makes lambdas, and copies them with what they capture.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

// An array's copy is a pointer. A lambda's has its own of all that the lambda owns and can change.
Value copy_handle(Context& cx, Value handle, Span span);
Value make_closure(Context& cx, const FunctionSyntax& lambda);
Value close_over(Context& cx, Captures captures, const Type* type);

}  // namespace safecuda::frontend
