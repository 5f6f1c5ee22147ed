// Extents, the grid and `requires`, whose integer arithmetic must give its mathematical result.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

// A value of exact arithmetic that no launcher evaluates.
struct Tested {
  OpId value;
  OpId is_exact;  // No operation that counts toward it wraps or divides by zero.
};

// For what the launcher evaluates, and so refuses if it is inexact. Gives the value, and the code it
// appended.
std::pair<OpId, Region> exactly(Context& cx, const Expr& expr, ir::Type type,
                                std::string_view what = "an extent");
Tested exactly_tested(Context& cx, const Expr& expr, ir::Type type);
// A host function refuses to go on with an inexact one, and a device function's callers check it.
OpId admitted_extent(Context& cx, const Expr& expr);

}  // namespace safecuda::frontend
