// Declares what a group shares or a host function allocates: arrays, counters and pipelines.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

bool is_blank(const Argument* initial);  // No initial value, or `{}`.
// The name is not reserved, so a program's own `unwritten` wins.
bool asks_for_no_clearing(Context& cx, const Variable& variable);
bool is_at_top_of_kernel(Context& cx);  // In its own body, and in no loop or invoke.
Value declare_shared(Context& cx, const Variable& variable);
Value declare_counter(Context& cx, const Variable& variable);
Value declare_pipeline(Context& cx, const Variable& variable);
Value declare_scratch(Context& cx, const Variable& variable, const Argument* initial);
// The root of an array parameter.
View make_buffer(Context& cx, const Variable& parameter, size_t position, const std::vector<OpId>& extents,
                 const std::vector<OpId>& strides);

}  // namespace safecuda::frontend
