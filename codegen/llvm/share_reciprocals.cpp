// Divides by a number that a loop does not change with a product, by a reciprocal that is computed before the
// loop.
//
// With m = (2^32 - 1) / d, the high word of x * m is the quotient or one less, and the remainder shows which.
#include <llvm/Analysis/LoopInfo.h>

#include <map>

#include "codegen/llvm/emitter.h"
#include "codegen/llvm/module.h"

namespace safecuda::codegen::emit {
namespace {

// The outermost loop around the division in which its divisor stays the same, if any.
const llvm::Loop* loop_to_leave(const llvm::Instruction& division, const llvm::LoopInfo& loops) {
  const llvm::Loop* found = nullptr;
  for (const llvm::Loop* loop = loops.getLoopFor(division.getParent());
       loop != nullptr && loop->isLoopInvariant(division.getOperand(1)); loop = loop->getParentLoop()) {
    if (loop->getLoopPredecessor() != nullptr) found = loop;
  }
  return found;
}

// The loop might never divide, so any divisor must do here.
Value* reciprocal_of(llvm::IRBuilder<> builder, Value* divisor) {
  Value* positive = builder.CreateBinaryIntrinsic(llvm::Intrinsic::umax, builder.CreateFreeze(divisor),
                                                  builder.getInt32(1));
  return builder.CreateUDiv(builder.getInt32(UINT32_MAX), positive);
}

}  // namespace

void share_reciprocals(llvm::Function& function, llvm::FunctionAnalysisManager& analyses) {
  const llvm::LoopInfo& loops = analyses.getResult<llvm::LoopAnalysis>(function);
  std::map<std::pair<const llvm::Loop*, Value*>, Value*> reciprocals;
  std::vector<llvm::Instruction*> replaced;
  for (llvm::BinaryOperator* division : all<llvm::BinaryOperator>(function)) {
    const bool wants_quotient = division->getOpcode() == llvm::Instruction::UDiv;
    Value* divisor = division->getOperand(1);
    if ((!wants_quotient && division->getOpcode() != llvm::Instruction::URem) ||
        !division->getType()->isIntegerTy(32) || llvm::isa<llvm::Constant>(divisor))
      continue;
    const llvm::Loop* loop = loop_to_leave(*division, loops);
    if (loop == nullptr) continue;
    Value*& reciprocal = reciprocals[{loop, divisor}];
    if (reciprocal == nullptr)
      reciprocal = reciprocal_of(llvm::IRBuilder<>(loop->getLoopPredecessor()->getTerminator()), divisor);

    llvm::IRBuilder<> b(division);
    Value* dividend = division->getOperand(0);
    Value* product =
        b.CreateNUWMul(b.CreateZExt(dividend, b.getInt64Ty()), b.CreateZExt(reciprocal, b.getInt64Ty()));
    Value* guess = b.CreateTrunc(b.CreateLShr(product, 32), b.getInt32Ty());
    Value* rest = b.CreateNUWSub(dividend, b.CreateNUWMul(guess, divisor));
    Value* is_short = b.CreateICmpUGE(rest, divisor);
    Value* result = wants_quotient ? b.CreateNUWAdd(guess, b.CreateZExt(is_short, b.getInt32Ty()))
                                   : b.CreateSelect(is_short, b.CreateSub(rest, divisor), rest);
    division->replaceAllUsesWith(result);
    replaced.push_back(division);
  }
  for (llvm::Instruction* division : replaced) division->eraseFromParent();
  if (!replaced.empty()) analyses.invalidate(function, llvm::PreservedAnalyses::none());
}

}  // namespace safecuda::codegen::emit
