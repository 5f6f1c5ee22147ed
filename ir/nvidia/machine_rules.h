// The rules that target/instructions.def states, for ir that ir/verify/ has passed.
#pragma once

#include "ir/function.h"

namespace safecuda::ir {

void verify_instructions(const Function& function);  // Throws Malformed.

}  // namespace safecuda::ir
