// Finds the values that can affect control, an index or an obligation. The tracer skips the others.
#pragma once

#include "ir/function.h"

namespace safecuda::checker {

// Indexed by operation. A Var or Local is relevant if what it holds is.
std::vector<bool> find_relevant(const ir::Function& function);

}  // namespace safecuda::checker
