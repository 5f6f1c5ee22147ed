// Elaborates the declarations of variables: values, references and constants.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

// What the variable's name is to mean: a view, a reference or a copy.
Value initialize_variable(Context& cx, const Variable& variable, const Argument& initial);
Value bind_reference(Context& cx, const Variable& variable, const Argument& source);
// Any declaration in a function's body. Gives a number's initial value as it was before its conversion.
OpId declare_in_body(Context& cx, const Declaration& declaration);

// views.cpp. With no level, the view keeps its source's, and is only another name for a part of it.
Value make_view(Context& cx, const Argument& source, const Variable& target,
                const std::optional<Level>& level, ViewOf declarer);

}  // namespace safecuda::frontend
