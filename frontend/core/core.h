// What all of elaboration stands on: the context, its diagnostics and scopes, and the few functions by which
// a folder reaches those above it. The language is recursive: a type holds expressions, an expression calls
// functions, and they hold statements and types. Any other call between folders goes down.
#pragma once

#include "frontend/core/diagnose.h"
#include "frontend/core/scopes.h"

namespace safecuda::frontend {

// A fact of a callee's `requires`, and the array that its parameter is.
struct StatedFact {
  ir::ArrayFact fact;
  View array;
};

// values/constants.cpp. `what` names the number in errors.
int64_t evaluate_integer(Context& cx, const Expr& expr, std::string_view what, int64_t least, int64_t most);
// tiles/elements.cpp. From a tile of the same shape, or from a number.
Value convert_to_tile(Context& cx, const Value& value, const Type* type, Span span);
// calls/overloads.cpp
Value call_value(Context& cx, const Value& function, Arguments arguments, Span span);
// expressions/expressions.cpp. A place is not loaded.
Value evaluate(Context& cx, const Expr& expr);
// statements/statements.cpp. An error in one statement does not stop the next.
void execute(Context& cx, std::span<const Statement* const> statements, Span end);
// entry/definitions.cpp and entry/host.cpp. Each elaborates its callee once, in a Context of its own.
void check_definition(Program& program, FunctionSymbol& symbol);
Value launch(Context& cx, const Callee& kernel, const Arguments& arguments, Span span);
// entry/host.cpp. Has the device test the facts of a host function that another one calls.
void test_facts(Context& cx, const Callee& callee, std::span<const StatedFact> facts, Span span);

}  // namespace safecuda::frontend
