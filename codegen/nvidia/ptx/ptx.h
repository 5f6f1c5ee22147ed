// The emitter of PTX.
#pragma once

#include "codegen/interfaces/backend.h"

namespace safecuda::codegen::emit {

EmittedCode emit_ptx(const Compilation& compilation, Language language);

// No less than all the parameters of ir/nvidia/abi.h take, with their padding.
int64_t parameter_bytes(const Plan& plan);

// What a launch can carry: before PTX 8.1, and from then on.
inline constexpr int64_t kShortParameterBytes = 4096;
inline constexpr int64_t kLongParameterBytes = 32764;

// NVIDIA's math library, as bitcode inside this program.
std::string_view libdevice_bitcode();

}  // namespace safecuda::codegen::emit
