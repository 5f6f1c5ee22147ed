// Declares the members of files, namespaces and structs, and defines types and constants.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

void declare_members(Context& cx, std::span<const Declaration* const> members, Namespace& space,
                     const Type* owner);
// Elaborates what no one has used, so that its errors show too.
void check_members(Context& cx, std::span<const Declaration* const> members, Namespace& space);
// In a function's body. Variables are left to variables/.
void declare_locally(Context& cx, const Declaration& declaration);
// A struct, an alias or a constant, which is defined once for each set of arguments.
Value instantiate(Context& cx, LazySymbol& symbol, const std::vector<Value>& arguments, Span span);
Value define_constant(Context& cx, const Variable& variable);

}  // namespace safecuda::frontend
