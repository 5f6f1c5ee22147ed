// Stops ptxas from removing a loop that may never end.
#pragma once

#include <llvm/IR/PassManager.h>

namespace safecuda::codegen::nvptx {

// Marks a loop that is known to make a finite number of trips.
inline constexpr llvm::StringLiteral kLoopEnds = "safecuda.loop.ends";

// ptxas drops a loop that has no effect, such as `while (i >= n) {}`, and so runs code that was proved safe
// only for threads that leave the loop. Each such loop gets an effect.
void keep_endless_loops(llvm::Function& function, llvm::FunctionAnalysisManager& analyses);

}  // namespace safecuda::codegen::nvptx
