// Converts values between types, and builds structs and arrays from lists in braces.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

enum class Conversion : uint8_t { Implicit, Explicit };

Value convert(Context& cx, const Value& value, const Type* type, Span span,
              Conversion how = Conversion::Implicit);
OpId convert(Context& cx, const Argument& argument, ir::Type type);
// The argument in its own type, which must be an integer's.
OpId to_integer(Context& cx, const Argument& argument, std::string_view what);
RValue zero(Context& cx, const Type* type, Span span);
// The size of `T name[] = list`.
int64_t count_elements(Context& cx, const List& list, const Type* element, Span span);
OpId condition_of(Context& cx, const Expr& expr);
OpId index_of(Context& cx, const Expr& expr);  // As I64.

}  // namespace safecuda::frontend
