// Declares a latch, indexes it, and passes it to a function.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

bool is_latch(Context& cx, const TypeSyntax& type);
Value declare_latch(Context& cx, const Variable& variable);
Value index_latch(Context& cx, Latch latch, const Expr& index, Span span);
// The argument is null where the function is checked alone.
Value bind_latch(Context& cx, const Variable& parameter, const Argument* argument);

}  // namespace safecuda::frontend
