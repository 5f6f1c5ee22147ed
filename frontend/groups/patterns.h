// Cuts the current group with `at`, and enters the pieces.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

// The `size` threads or blocks from `offset`, in each `period` of the current group.
Cut cut_group(Context& cx, Unit unit, int64_t size, int64_t offset, int64_t period, std::string what);
OpId enter(Context& cx, const Cut& cut, const std::function<void()>& body);  // Gives the Invoke.
// The names of adjacent `at` statements, or the one group of `invoke(LEVEL:n)`.
std::vector<Cut> cut_pattern(Context& cx, std::span<const Statement* const> pattern);
void declare_pattern(Context& cx, std::span<const Statement* const> pattern);  // Adjacent `at` statements.
// `name.id` and `name.count`.
OpId id_of_group(Context& cx, const Cut& cut);
OpId count_of_groups(Context& cx, const Cut& cut);

}  // namespace safecuda::frontend
