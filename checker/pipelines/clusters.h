// What the blocks of a cluster do alike.
#pragma once

#include "checker/analysis.h"

namespace safecuda::checker {

// Whether, when a thread gets to the point, the thread of its number does in each other block, with the same
// values.
bool is_alike(const Analysis& analysis, const Point& at, int blocks, const std::vector<Term>& values = {});

// The same of control, with an error where it fails.
bool require_alike(const Analysis& analysis, const Point& at, ir::OpId ring);

void mark_multicasts(const Analysis& analysis);

}  // namespace safecuda::checker
