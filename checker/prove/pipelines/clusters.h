// What the blocks of a cluster do alike.
#pragma once

#include "checker/prove/analysis.h"

namespace safecuda::checker {

// A thread gets to the point, and the thread of its number in another block does not, or has other values.
Question difference(const Analysis& analysis, const Point& at, int blocks,
                    const std::vector<Term>& values = {});

// The Copies that all the blocks make alike, into a part of a slot that nothing else in the body touches.
std::vector<ir::OpId> find_multicasts(const Analysis& analysis);

}  // namespace safecuda::checker
