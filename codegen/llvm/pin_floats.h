// Keeps LLVM from changing which NaN a float operation gives.
//
// LLVM takes all NaNs to be alike. It makes `x * 1` into `x`, moves a sign across a product, and folds `0 /
// 0` to a NaN of its own, in one copy of a loop and not in another. The hardware always gives the
// canonical one. So operands are pinned while LLVM optimises, and the back end lets them go before it
// selects instructions.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace safecuda::codegen::emit {

inline bool is_unit(const llvm::Value* value) {
  const auto* constant = llvm::dyn_cast<llvm::ConstantFP>(value);
  return constant != nullptr && (constant->isExactlyValue(1) || constant->isExactlyValue(-1));
}

// No operation with it is the identity, or makes a NaN of numbers.
inline bool is_ordinary(const llvm::Value* value) {
  const auto* constant = llvm::dyn_cast<llvm::ConstantFP>(value);
  return constant != nullptr && constant->getValueAPF().isFiniteNonZero() && !is_unit(value);
}

// The same number, with nothing for LLVM to see through.
inline llvm::Value* pin(llvm::IRBuilderBase& builder, llvm::Value* operand) {
  return builder.CreateArithmeticFence(operand, operand->getType());
}

}  // namespace safecuda::codegen::emit
