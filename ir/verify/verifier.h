// Tests that a function obeys ir/ops.def: operand counts, types, attributes, visibility and exits.
#pragma once

#include "ir/function.h"

namespace safecuda::ir {

// Throws InternalError, naming the first operation that breaks a rule.
void verify(const Function& function);

}  // namespace safecuda::ir
