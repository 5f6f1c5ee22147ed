// The types and the operations of arithmetic, and the choice between two values.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

// Unsuffixed float literals, and expressions of them and of integers, are untyped: they have C++'s type, but
// are rounded to that of any other float that they meet. This marks a result that such operands gave.
Value keep_untyped(std::span<const Argument> operands, Value result);
bool is_division(OpKind kind);
// The type that these numbers are converted to before they are combined.
ir::Type arithmetic_type(Context& cx, std::span<const Argument> operands);
// An exact expression computes in `long`, which holds only half of the values of a `uint64_t`. An operation
// that cannot leave the range of its operands keeps that type, unless one of them may be negative.
ir::Type operation_type(Context& cx, OpKind kind, std::span<const Argument> operands);
// A primitive, with the check that a divisor needs.
OpId compute(Context& cx, OpKind kind, ir::Type type, std::vector<OpId> operands, Span span);
// For an operand that counts only under a condition, which exact code alone needs to know.
Evaluation evaluation_where(Context& cx, const std::function<OpId()>& holds);
// One of two values, of which only the chosen one has effects.
Value choose(Context& cx, OpId test, const std::function<Value()>& then,
             const std::function<Value()>& otherwise, Span span);

}  // namespace safecuda::frontend
