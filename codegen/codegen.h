// The code generator: from a checked kernel to PTX.
#pragma once

#include "base/target.h"
#include "ir/abi.h"

namespace safecuda::codegen {

// Runs the passes that rewrite ir to ir. The result keeps the plan and the ids of the Checks that remain,
// and the CPU device can still run it.
ir::Function lower(const ir::Function& checked, const Target& target);

// These take a lowered kernel.
ir::AlignmentNeeds alignment_needs(const ir::Function& kernel);
ir::CompiledKernel compile(const ir::Function& kernel, const Sources& sources, const Target& target,
                           ir::Variant variant);
std::string llvm_text(const ir::Function& kernel, const Sources& sources, const Target& target,
                      ir::Variant variant);

}  // namespace safecuda::codegen
