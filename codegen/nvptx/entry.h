// Translates a lowered kernel into an LLVM module.
#pragma once

#include "ir/nvidia/abi.h"
#include "target/target.h"

namespace llvm {
class Module;
}

namespace safecuda::codegen::nvptx {

// Gives all but the PTX.
ir::CompiledKernel emit_entry(llvm::Module& module, const ir::Function& kernel, const Sources& sources,
                              const Target& target, ir::Variant variant);

}  // namespace safecuda::codegen::nvptx
