// What the launch of a lowered kernel needs, held against what its target has.
#pragma once

#include "ir/function.h"
#include "target/target.h"

namespace safecuda::codegen {

// What a launch can carry: before PTX 8.1, and from then on.
inline constexpr int64_t kShortParameterBytes = 4096;
inline constexpr int64_t kLongParameterBytes = 32764;

// No less than all the parameters of ir/nvidia/abi.h take, with their padding.
int64_t parameter_bytes(const ir::Plan& plan);

// Reports error[resource] if no GPU of the target could launch it.
void check_launch(const ir::Function& kernel, const Target& target, Diagnostics& diagnostics);

}  // namespace safecuda::codegen
