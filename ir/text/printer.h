// Writes the ir as text for people to read.
#pragma once

#include <string>

#include "ir/function.h"

namespace safecuda::ir {

// Values are named by their ids, so `%12` is the same operation before and after a pass.
std::string print(const Function& function);

}  // namespace safecuda::ir
