#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/IR/Dominators.h>

#include "codegen/nvidia/ptx/inline_ptx.h"
#include "codegen/nvidia/ptx/passes.h"

namespace safecuda::codegen::emit {
namespace {

// ptxas may hold a thread's own memory in registers, and may find a plain store dead.
bool is_lasting_effect(const llvm::Instruction& instruction) {
  const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
  return call != nullptr ? call->isInlineAsm() && call->isConvergent()
                         : instruction.isAtomic() && instruction.mayWriteToMemory();
}

bool has_effect_on_every_trip(const llvm::Loop& loop, const llvm::DominatorTree& dominators) {
  const llvm::BasicBlock* latch = loop.getLoopLatch();
  return latch != nullptr && llvm::any_of(loop.blocks(), [&](const llvm::BasicBlock* block) {
           return dominators.dominates(block, latch) && llvm::any_of(*block, is_lasting_effect);
         });
}

}  // namespace

void keep_endless_loops(llvm::Function& function, llvm::FunctionAnalysisManager& analyses) {
  llvm::ScalarEvolution& evolution = analyses.getResult<llvm::ScalarEvolutionAnalysis>(function);
  const llvm::DominatorTree& dominators = analyses.getResult<llvm::DominatorTreeAnalysis>(function);
  for (const llvm::Loop* loop : analyses.getResult<llvm::LoopAnalysis>(function).getLoopsInPreorder()) {
    // LLVM may fold an inner loop into its parent, which then has two latches and loses the mark.
    const bool ends = llvm::getBooleanLoopAttribute(loop, kLoopEnds) ||
                      !llvm::isa<llvm::SCEVCouldNotCompute>(evolution.getConstantMaxBackedgeTakenCount(loop));
    if (ends || has_effect_on_every_trip(*loop, dominators)) continue;
    // It only signals a profiler's counter.
    llvm::IRBuilder<> builder(loop->getHeader()->getTerminator());
    create_ptx(builder, AsmEffect::Hidden, builder.getVoidTy(), "pmevent 0;");
  }
}

}  // namespace safecuda::codegen::emit
