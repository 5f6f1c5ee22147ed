// Computes where each cp.async reads before the wait for its slot, when the warp would be idle anyway. After
// the wait, that arithmetic would hold up the next product.
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/PostDominators.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InlineAsm.h>

#include "codegen/nvidia/ptx/passes.h"

namespace safecuda::codegen::emit {
namespace {

bool is_ptx_with(const llvm::Instruction& instruction, llvm::StringRef word) {
  const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
  return call != nullptr && call->isInlineAsm() &&
         llvm::cast<llvm::InlineAsm>(call->getCalledOperand())->getAsmString().contains(word);
}

// Whether the value is at hand at that place, after what can move there has.
bool bring_before(llvm::Value* value, llvm::Instruction* place, const llvm::DominatorTree& dominators,
                  llvm::SmallPtrSetImpl<llvm::Value*>& fixed) {
  auto* instruction = llvm::dyn_cast<llvm::Instruction>(value);
  if (instruction == nullptr || dominators.dominates(instruction, place)) return true;
  if (fixed.contains(value)) return false;
  bool moves = !instruction->mayReadOrWriteMemory() && !llvm::isa<llvm::PHINode>(instruction) &&
               (instruction->isIntDivRem() || llvm::isSafeToSpeculativelyExecute(instruction));
  if (moves) {
    for (llvm::Value* operand : instruction->operands())
      moves &= bring_before(operand, place, dominators, fixed);
  }
  if (moves) {
    instruction->moveBefore(place->getIterator());
  } else {
    fixed.insert(value);
  }
  return moves;
}

}  // namespace

void hoist_addresses(llvm::Function& function, llvm::FunctionAnalysisManager& analyses) {
  std::vector<llvm::CallInst*> waits = all<llvm::CallInst>(function);
  std::vector<llvm::CallInst*> copies = waits;
  std::erase_if(waits, [](const llvm::CallInst* call) { return !is_ptx_with(*call, "_wait.parity"); });
  std::erase_if(copies, [](const llvm::CallInst* call) { return !is_ptx_with(*call, "cp.async.c"); });
  if (waits.empty() || copies.empty()) return;
  const auto& dominators = analyses.getResult<llvm::DominatorTreeAnalysis>(function);
  const auto& followers = analyses.getResult<llvm::PostDominatorTreeAnalysis>(function);
  const auto& loops = analyses.getResult<llvm::LoopAnalysis>(function);
  for (llvm::CallInst* copy : copies) {
    llvm::CallInst* nearest = nullptr;
    for (llvm::CallInst* wait : waits) {
      if (dominators.dominates(wait, copy) && (nearest == nullptr || dominators.dominates(nearest, wait)))
        nearest = wait;
    }
    // Only what would be computed anyway moves, so no division gains a zero divisor.
    if (nearest == nullptr || !followers.dominates(copy, nearest) ||
        loops.getLoopFor(nearest->getParent()) != loops.getLoopFor(copy->getParent()))
      continue;
    llvm::SmallPtrSet<llvm::Value*, 8> fixed;
    for (llvm::Value* operand : copy->args()) bring_before(operand, nearest, dominators, fixed);
  }
}

}  // namespace safecuda::codegen::emit
