// Writes the ir as text, which ir/text/parser.h reads back. docs/internals/ir.md gives the syntax.
#pragma once

#include <string>

#include "ir/function.h"

namespace safecuda::ir {

// Values are named by their ids, so `%12` is the same operation before and after a pass.
std::string print(const Function& function);

}  // namespace safecuda::ir
