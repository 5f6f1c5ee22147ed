// The part of the verifier that knows what each instruction of ir/nvidia/machine.def takes.
#pragma once

#include <string_view>

#include "ir/function.h"

namespace safecuda::ir {

// The first rule that a Machine breaks, or nothing.
std::string_view broken_machine_rule(const Function& function, const Op& op);

}  // namespace safecuda::ir
