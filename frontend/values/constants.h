// Evaluates constant expressions, by elaborating them as any other and interpreting the result.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

Constant evaluate_constant(Context& cx, Span span, const std::function<Value()>& produce);
// With no type, the expression keeps its own.
Constant evaluate_constant(Context& cx, const Expr& expr, const Type* type);
bool evaluate_truth(Context& cx, const Expr& expr);
// For what may be a constant but need not be. It gives up early, and leaves no error.
std::optional<Value> try_to_fold(Context& cx, const std::function<Value()>& produce);
// A Constant as a value of this function. One with arrays is stored once, however often it is named.
Value materialize(Context& cx, const Constant& constant, std::string_view name, Span span);

}  // namespace safecuda::frontend
