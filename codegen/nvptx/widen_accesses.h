// Merges a thread's neighbouring accesses, once LLVM has unrolled the loops around them.
#pragma once

#include <llvm/IR/PassManager.h>

namespace safecuda::codegen::nvptx {

// Runs before loops are unrolled with a remainder too, since that hides what their counters are multiples of.
void infer_alignment(llvm::Function& function, llvm::FunctionAnalysisManager& analyses);

// Also gives streaming accesses their cache operator, which LLVM has no way to ask for.
void widen_accesses(llvm::Function& function, llvm::FunctionAnalysisManager& analyses);

}  // namespace safecuda::codegen::nvptx
