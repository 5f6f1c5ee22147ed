#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/PatternMatch.h>

#include "codegen/llvm/pin_floats.h"
#include "codegen/nvidia/ptx/inline_ptx.h"
#include "codegen/nvidia/ptx/passes.h"

namespace safecuda::codegen::emit {
namespace {

using namespace llvm::PatternMatch;

// Instruction selection makes a `min` or a `max` of a choice between the floats that it compares. Those put
// -0 below +0, which the comparison takes for equal.
bool may_choose_the_other_zero(llvm::SelectInst& choice) {
  Value* left = nullptr;
  Value* right = nullptr;
  const llvm::SelectPatternFlavor flavor = llvm::matchSelectPattern(&choice, left, right).Flavor;
  if (flavor != llvm::SPF_FMINNUM && flavor != llvm::SPF_FMAXNUM) return false;
  if (match(left, m_NonZeroFP()) || match(right, m_NonZeroFP())) return false;
  const auto predicate = llvm::cast<llvm::CmpInst>(choice.getCondition())->getPredicate();
  Value* if_equal =
      (predicate & llvm::CmpInst::FCMP_OEQ) != 0 ? choice.getTrueValue() : choice.getFalseValue();
  return flavor == llvm::SPF_FMINNUM ? !match(if_equal, m_NegZeroFP()) : !match(if_equal, m_PosZeroFP());
}

// ptxas 13.0 makes a choice between 1 or -1 and -0 a conversion of the condition, which gives +0.
bool may_lose_a_sign(llvm::SelectInst& choice) {
  const auto is_negative_zero = [](Value* operand) { return match(operand, m_NegZeroFP()); };
  return choice.getType()->isFloatTy() && llvm::any_of(choice.operand_values(), is_negative_zero);
}

// ptxas 13.0 may make a choice a write under a predicate, and overlook that write when it packs two 16-bit
// operations into one. `a * x` and `b * (c ? y : x)` then have the same second factor.
bool may_be_packed_wrongly(const llvm::SelectInst& choice) {
  const auto makes_float = [](const llvm::User* user) {
    return llvm::isa<llvm::BitCastInst>(user) && user->getType()->is16bitFPTy();
  };
  const auto only_moves = [](const llvm::User* user) {
    return llvm::isa<llvm::StoreInst, llvm::FPExtInst, llvm::InsertElementInst>(user);
  };
  if (choice.getType()->isIntegerTy(16)) return llvm::any_of(choice.users(), makes_float);
  return choice.getType()->is16bitFPTy() && !llvm::all_of(choice.users(), only_moves);
}

// As a choice of integers. Of 16 bits the condition picks only a permutation, so no predicate guards the
// data.
void choose_bits(llvm::SelectInst& choice) {
  constexpr const char* kOfHalves =
      "{ .reg .b32 both, pick; mov.b32 both, {$1, $2}; selp.b32 pick, 0x1010, 0x3232, $3; "
      "prmt.b32 both, both, 0, pick; cvt.u16.u32 $0, both; }";
  llvm::IRBuilder<> builder(&choice);
  llvm::Type* bits = builder.getIntNTy(choice.getType()->getScalarSizeInBits());
  const bool is_word = bits->isIntegerTy(32);
  Value* chosen = create_ptx(builder, AsmEffect::Pure, bits, is_word ? "selp.b32 $0, $1, $2, $3;" : kOfHalves,
                             {builder.CreateBitCast(choice.getTrueValue(), bits),
                              builder.CreateBitCast(choice.getFalseValue(), bits), choice.getCondition()});
  choice.replaceAllUsesWith(builder.CreateBitCast(chosen, choice.getType()));
  choice.eraseFromParent();
}

}  // namespace

void keep_choices(llvm::Function& function, llvm::FunctionAnalysisManager& /*analyses*/) {
  for (llvm::SelectInst* choice : all<llvm::SelectInst>(function)) {
    if (may_lose_a_sign(*choice) || may_be_packed_wrongly(*choice)) {
      choose_bits(*choice);
    } else if (may_choose_the_other_zero(*choice)) {
      llvm::IRBuilder<> builder(choice);
      choice->setTrueValue(pin(builder, choice->getTrueValue()));
    }
  }
}

}  // namespace safecuda::codegen::emit
