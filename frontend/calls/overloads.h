// Finds the function that a call means.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

// Calls the function named `operator` and then `spelling`. Nothing unless an operand is a struct, and one is
// declared for these operands.
std::optional<Value> call_operator(Context& cx, std::string_view spelling, const Arguments& operands,
                                   Span span);
// Member functions, to be called on this object. Any other member has no use for it.
Value with_object(Value member, Value object);

// templates.cpp. Binds the callee's template parameters to `given`, and to what the arguments deduce for the
// rest.
Callee specialize(Context& cx, Callee callee, const std::vector<Value>& given, const Arguments& arguments,
                  Span span);

}  // namespace safecuda::frontend
