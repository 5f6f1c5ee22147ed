// Finds the values that can affect control, an index or an obligation. The tracer skips the others.
#pragma once

#include <set>

#include "ir/function.h"

namespace safecuda::checker {

// Indexed by operation, and true of all in `wanted`. A Var or Local is relevant if what it holds is.
std::vector<bool> find_relevant(const ir::Function& function, const std::set<ir::OpId>& wanted);

// One of the ir's tile operations, or a use of a tile's variable.
bool is_tile_operation(const ir::Function& function, const ir::Op& op);

// Whether the tracer derives what it knows of this tile operation's result from its operands.
bool follows_elements(const ir::Op& op);

// What the region of a Map or a fold gives.
ir::OpId yield_of(const ir::Function& function, const ir::Region& region);

bool is_zeroed_scratch(const ir::Op& op);

}  // namespace safecuda::checker
