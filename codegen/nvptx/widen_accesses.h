// Merges a thread's neighbouring accesses, once LLVM has unrolled the loops around them.
#pragma once

#include <llvm/IR/PassManager.h>

namespace safecuda::codegen::nvptx {

// Also gives streaming accesses their cache operator, which LLVM has no way to ask for.
void widen_accesses(llvm::Function& function, llvm::FunctionAnalysisManager& analyses);

}  // namespace safecuda::codegen::nvptx
