// Facts about arrays in a `requires`: `ascending(a)`, `distinct(a)` and `within(a, low, high)`.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

// Whether this part of the declaration's `requires` is a fact, and not a call of the program's own function.
bool is_fact(Context& cx, const FunctionSyntax& declaration, const Expr& part);
// For a call that stands anywhere else.
void check_is_no_fact(Context& cx, const Expr& call);

// The facts of the function that is being elaborated go into its plan.
void admit_facts(Context& cx, const Callee& callee);
// A device function's facts must follow from that plan's. A host function's are tested, unless they do.
void require_facts(Context& cx, const Callee& callee, Span call);

}  // namespace safecuda::frontend
