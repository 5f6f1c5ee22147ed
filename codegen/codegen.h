// The code generator: from a checked kernel to PTX.
#pragma once

#include "base/target.h"
#include "ir/abi.h"

namespace safecuda::codegen {

// Runs the passes that rewrite ir to ir. The result keeps the plan and the ids of the Checks that remain,
// and the CPU device can still run it.
ir::Function lower(const ir::Function& checked, const Target& target);

// The rest take a lowered kernel, and may run on several threads at once.

// Reports error[resource] if the barriers that live in shared memory take it past the target's limit.
void check_barrier_memory(const ir::Function& kernel, const Target& target, Diagnostics& diagnostics);

ir::AlignmentNeeds alignment_needs(const ir::Function& kernel);
ir::CompiledKernel compile(const ir::Function& kernel, const Sources& sources, const Target& target,
                           ir::Variant variant);

// One module that holds all the kernels.
using Kernels = std::span<const ir::Function* const>;
std::string llvm_text(Kernels kernels, const Sources& sources, const Target& target, ir::Variant variant);
std::string ptx_text(Kernels kernels, const Sources& sources, const Target& target, ir::Variant variant);

}  // namespace safecuda::codegen
