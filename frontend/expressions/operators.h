// Elaborates operators, with C++'s conversions and an order of evaluation from left to right.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

Value evaluate_binary(Context& cx, const Expr& expr);
Value evaluate_prefix(Context& cx, const Expr& expr);
Value evaluate_assignment(Context& cx, const Expr& expr);
Value evaluate_increment(Context& cx, const Expr& expr);
Value evaluate_conditional(Context& cx, const Expr& expr);

}  // namespace safecuda::frontend
