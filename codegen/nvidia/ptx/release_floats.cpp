#include <fmt/format.h>
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/PatternMatch.h>

#include "codegen/llvm/pin_floats.h"
#include "codegen/nvidia/ptx/inline_ptx.h"
#include "codegen/nvidia/ptx/passes.h"

namespace safecuda::codegen::emit {
namespace {

using namespace llvm::PatternMatch;

// Null unless the value is a pin.
Value* behind_pin(Value* value) {
  Value* operand = nullptr;
  return match(value, m_Intrinsic<llvm::Intrinsic::arithmetic_fence>(m_Value(operand))) ? operand : nullptr;
}

// Instruction selection folds a little too: through constants, choices of them, and a widening.
bool still_matters(const Value* operand, const llvm::Use& use) {
  const auto& user = *llvm::cast<llvm::Instruction>(use.getUser());
  // It would make `x < 0 ? NAN : sqrt(x)` the root alone, whose NaN is another.
  if (match(&user, m_Sqrt(m_Value()))) return true;
  // A reciprocal has an instruction of its own.
  if (user.getOpcode() == llvm::Instruction::FDiv && use.getOperandNo() == 0 && is_unit(operand))
    return false;
  const auto is_special = [](const Value* value) {
    return llvm::isa<llvm::ConstantFP>(value) && !is_ordinary(value);
  };
  const auto* choice = llvm::dyn_cast<llvm::SelectInst>(operand);
  return is_special(operand) ||
         (choice != nullptr && llvm::isa<llvm::Constant>(choice->getTrueValue()) &&
          llvm::isa<llvm::Constant>(choice->getFalseValue())) ||
         (llvm::isa<llvm::FPTruncInst>(user) && llvm::isa<llvm::FPExtInst>(operand));
}

bool changes_sign(const llvm::Instruction& instruction) {
  return instruction.getOpcode() == llvm::Instruction::FNeg || match(&instruction, m_FAbs(m_Value()));
}

// Whether a NaN's bits may outlive their use here.
bool may_keep_bits(const llvm::User* user) {
  if (const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(user)) {
    const llvm::Intrinsic::ID id = call->getIntrinsicID();
    if (id == llvm::Intrinsic::arithmetic_fence || id == llvm::Intrinsic::fabs)
      return llvm::any_of(call->users(), may_keep_bits);
    return id == llvm::Intrinsic::copysign || !call->doesNotAccessMemory();
  }
  if (const auto* call = llvm::dyn_cast<llvm::CallInst>(user)) return !call->doesNotAccessMemory();
  return llvm::isa<llvm::BitCastInst>(user) ||
         !llvm::isa<llvm::BinaryOperator, llvm::CmpInst, llvm::CastInst>(user);
}

// PTX's `neg` and `abs` may give any NaN. An integer instruction costs the same, where it cannot be a
// modifier.
Value* change_sign_exactly(llvm::Instruction& instruction, Value* operand) {
  llvm::IRBuilder<> builder(&instruction);
  const unsigned width = operand->getType()->getScalarSizeInBits();
  const uint64_t sign = uint64_t{1} << (width - 1);
  const bool negates = instruction.getOpcode() == llvm::Instruction::FNeg;
  const std::string text =
      fmt::format("{}.b{} $0, $1, {:#x};", negates ? "xor" : "and", width, negates ? sign : sign - 1);
  llvm::Type* bits = builder.getIntNTy(width);
  return builder.CreateBitCast(
      create_ptx(builder, AsmEffect::Pure, bits, text, {builder.CreateBitCast(operand, bits)}),
      operand->getType());
}

// Null unless all its operands are constants, behind pins or not.
llvm::Constant* folded(llvm::Instruction& instruction) {
  llvm::SmallVector<llvm::Constant*> constants;
  for (Value* operand : instruction.operand_values()) {
    constants.push_back(llvm::dyn_cast<llvm::Constant>(behind_pin(operand) ? behind_pin(operand) : operand));
    if (constants.back() == nullptr) return nullptr;
  }
  llvm::Constant* result =
      llvm::ConstantFoldInstOperands(&instruction, constants, instruction.getDataLayout());
  if (result == nullptr || !result->isNaN() || changes_sign(instruction)) return result;
  const llvm::APInt canonical = llvm::APInt::getSignedMaxValue(result->getType()->getScalarSizeInBits());
  return llvm::ConstantFP::get(result->getType(),
                               llvm::APFloat(result->getType()->getFltSemantics(), canonical));
}

// Gives what is to stand for the instruction, or null if it stays.
Value* release(llvm::Instruction& instruction) {
  if (llvm::Constant* constant = folded(instruction)) return constant;
  for (llvm::Use& use : instruction.operands()) {
    Value* operand = behind_pin(use);
    if (operand != nullptr && !still_matters(operand, use)) use.set(operand);
  }
  Value* first = instruction.getOperand(0);
  if (changes_sign(instruction) && llvm::any_of(instruction.users(), may_keep_bits))
    return change_sign_exactly(instruction, first);
  if (instruction.getOpcode() != llvm::Instruction::FDiv) return nullptr;
  // ptxas would really divide.
  const Value* divisor = behind_pin(instruction.getOperand(1));
  return divisor != nullptr && is_unit(divisor)
             ? llvm::IRBuilder<>(&instruction).CreateFMul(first, instruction.getOperand(1))
             : nullptr;
}

}  // namespace

void release_floats(llvm::Function& function, llvm::FunctionAnalysisManager& /*analyses*/) {
  std::vector<llvm::Instruction*> pins;
  for (llvm::BasicBlock* block : llvm::ReversePostOrderTraversal(&function)) {
    for (llvm::Instruction& instruction : llvm::make_early_inc_range(*block)) {
      if (behind_pin(&instruction) != nullptr) {
        pins.push_back(&instruction);
      } else if (llvm::any_of(instruction.operand_values(), behind_pin)) {
        if (Value* replacement = release(instruction)) {
          instruction.replaceAllUsesWith(replacement);
          instruction.eraseFromParent();
        }
      }
    }
  }
  for (llvm::Instruction* unused : llvm::reverse(pins)) {
    if (unused->use_empty()) unused->eraseFromParent();
  }
}

}  // namespace safecuda::codegen::emit
