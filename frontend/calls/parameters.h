// Binds a function's parameters, and states what `requires` says of them.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

// With no arguments, the parameters are those of a caller that stands for all.
void bind_parameters(Context& cx, const Callee& callee, const Arguments* arguments);
// A prototype may have other names for the parameters than the definition, which has bound them.
void with_names_of(Context& cx, const FunctionSyntax& declaration, const Callee& callee,
                   const std::function<void()>& action);
// Visits what `&&` joins in each `requires`, with its declaration, whose names are then in sight.
void for_each_requirement(Context& cx, const Callee& callee,
                          const std::function<void(const FunctionSyntax&, const Expr&)>& visit);
// All but the facts: as Admits, which the function relies on, or as Requires, which a call must prove.
void state_requirements(Context& cx, const Callee& callee, OpKind kind, Span call);
// In the same way, that the arithmetic in one of them neither overflows nor divides by zero.
void require_exactness(Context& cx, const Callee& callee, const Expr& part, OpKind kind, Span call,
                       OpId is_exact);
// Any value of the type, which is the same within each group of the level.
RValue unknown(Context& cx, const Type* type, const std::string& name, const Level& level, Span span);
void admit(Context& cx, OpId condition);  // What the annotation lets the function take as given.

}  // namespace safecuda::frontend
