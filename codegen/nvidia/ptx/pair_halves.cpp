// Makes one instruction of two like operations on 16-bit floats, where their results go into one register.
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Transforms/Utils/Local.h>

#include <map>

#include "codegen/nvidia/ptx/bit_fields.h"
#include "codegen/nvidia/ptx/passes.h"

namespace safecuda::codegen::emit {
namespace {

// The operations whose paired form rounds each half as the single one does.
bool has_paired_form(const llvm::Instruction& instruction) {
  const unsigned opcode = instruction.getOpcode();
  const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
  return opcode == llvm::Instruction::FAdd || opcode == llvm::Instruction::FSub ||
         opcode == llvm::Instruction::FMul ||
         (call != nullptr && call->getIntrinsicID() == llvm::Intrinsic::fma);
}

// Builds pairs just before one instruction.
class Pairer {
 public:
  explicit Pairer(llvm::Instruction* place) : builder_(place) {}

  // Null unless that saves an instruction.
  llvm::Value* better_pair(llvm::Value* low, llvm::Value* high) {
    llvm::Value*& made = pairs_[{low, high}];
    if (made == nullptr && is_near(low) && is_near(high))
      made = can_pair(low, high) ? compute(low, high) : convert_fields(builder_, low, high);
    return made;
  }

 private:
  // One that something else uses would be computed twice, and one from further up might move into a loop.
  bool is_near(const llvm::Value* value) const {
    const auto* instruction = llvm::dyn_cast<llvm::Instruction>(value);
    return instruction != nullptr && instruction->hasOneUser() &&
           instruction->getParent() == builder_.GetInsertBlock();
  }

  static bool can_pair(const llvm::Value* low, const llvm::Value* high) {
    const auto* first = llvm::cast<llvm::Instruction>(low);
    const auto* second = llvm::cast<llvm::Instruction>(high);
    return has_paired_form(*first) && has_paired_form(*second) && first->getOpcode() == second->getOpcode();
  }

  llvm::Value* pair(llvm::Value* low, llvm::Value* high) {
    llvm::Value* better = better_pair(low, high);
    return better != nullptr ? better : put_together(low, high);
  }

  llvm::Value* compute(llvm::Value* low, llvm::Value* high) {
    const auto* first = llvm::cast<llvm::Instruction>(low);
    const bool is_fma = llvm::isa<llvm::CallInst>(first);
    llvm::SmallVector<llvm::Value*> operands;
    for (unsigned i = 0; i < (is_fma ? 3 : 2); i++)
      operands.push_back(pair(first->getOperand(i), llvm::cast<llvm::Instruction>(high)->getOperand(i)));
    return is_fma ? builder_.CreateIntrinsic(llvm::Intrinsic::fma, {operands[0]->getType()}, operands)
                  : builder_.CreateNAryOp(first->getOpcode(), operands);
  }

  // Instruction selection sees for itself where the two have come out of one register.
  llvm::Value* put_together(llvm::Value* low, llvm::Value* high) {
    llvm::Value* half =
        builder_.CreateInsertElement(llvm::FixedVectorType::get(low->getType(), 2), low, uint64_t{0});
    return builder_.CreateInsertElement(half, high, 1);
  }

  llvm::IRBuilder<> builder_;
  std::map<std::pair<llvm::Value*, llvm::Value*>, llvm::Value*> pairs_;
};

}  // namespace

void pair_halves(llvm::Function& function, llvm::FunctionAnalysisManager& /*analyses*/) {
  using namespace llvm::PatternMatch;
  llvm::SmallVector<llvm::WeakTrackingVH> replaced;
  for (llvm::InsertElementInst* second : all<llvm::InsertElementInst>(function)) {
    llvm::Value* low = nullptr;
    llvm::Value* high = nullptr;
    llvm::Value* rest = nullptr;
    uint64_t place = 0;
    uint64_t next = 0;
    if (!second->getType()->getElementType()->is16bitFPTy() ||
        !match(second, m_InsertElt(m_OneUse(m_InsertElt(m_Value(rest), m_Value(low), m_ConstantInt(place))),
                                   m_Value(high), m_ConstantInt(next))) ||
        place % 2 != 0 || next != place + 1)
      continue;
    llvm::Value* both = Pairer(second).better_pair(low, high);
    if (both == nullptr) continue;
    llvm::IRBuilder<> builder(second);
    for (const uint64_t half : {0, 1})
      rest = builder.CreateInsertElement(rest, builder.CreateExtractElement(both, half), place + half);
    second->replaceAllUsesWith(rest);
    replaced.emplace_back(second);
  }
  llvm::RecursivelyDeleteTriviallyDeadInstructionsPermissive(replaced);
}

}  // namespace safecuda::codegen::emit
