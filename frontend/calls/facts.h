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
// A device function's facts must follow from that plan's. A host function's are tested, unless they do,
// and it gives those.
std::vector<StatedFact> require_facts(Context& cx, const Callee& callee, Span call);
// The caller's proof knows nothing of facts that are tested at a call. So once the callee has read such an
// array, the host tests each condition that it would have to prove.
void leave_requirements_to_the_host(Context& cx, OpId call, std::span<const StatedFact> tested);

}  // namespace safecuda::frontend
