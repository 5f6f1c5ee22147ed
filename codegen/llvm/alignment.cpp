#include "codegen/llvm/alignment.h"

#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/DomConditionCache.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/Support/KnownBits.h>

#include <algorithm>

#include "codegen/llvm/emitter.h"
#include "codegen/llvm/module.h"

namespace safecuda::codegen::emit {
namespace {

// Scalar evolution sees through loops, and misses what is assumed or tested. LLVM's known bits have that, and
// stop after a few operations. So both are asked at each step of an address.
class LowZeros {
 public:
  LowZeros(llvm::ScalarEvolution& evolution, const llvm::SimplifyQuery& query)
      : evolution_(evolution), query_(query) {}

  // At most those of a wide access.
  unsigned of(Value* value) {
    if (const auto found = known_.find(value); found != known_.end()) return found->second;
    unsigned zeros = evolution_.getMinTrailingZeros(evolution_.getSCEV(value));
    auto* instruction = llvm::dyn_cast<llvm::Instruction>(value);
    if (instruction != nullptr && zeros < kEnough) zeros = std::max(zeros, from_operands(*instruction));
    if (zeros < kEnough && !value->getType()->isPointerTy())
      zeros = std::max(zeros, llvm::computeKnownBits(value, query_).countMinTrailingZeros());
    return known_[value] = std::min(zeros, kEnough);
  }

 private:
  static constexpr unsigned kEnough = llvm::ConstantLog2<kWideAccessBytes>();

  unsigned from_operands(llvm::Instruction& instruction) {
    const auto operand = [&](unsigned i) { return of(instruction.getOperand(i)); };
    const auto* step = llvm::dyn_cast<llvm::GetElementPtrInst>(&instruction);
    const unsigned opcode = instruction.getOpcode();
    if ((step != nullptr && step->getSourceElementType()->isIntegerTy(8)) ||
        opcode == llvm::Instruction::Add || opcode == llvm::Instruction::Sub)
      return std::min(operand(0), operand(1));
    if (opcode == llvm::Instruction::Mul) return operand(0) + operand(1);
    return llvm::isa<llvm::ZExtInst, llvm::SExtInst, llvm::TruncInst>(instruction) ? operand(0) : 0;
  }

  llvm::ScalarEvolution& evolution_;
  llvm::SimplifyQuery query_;
  llvm::DenseMap<Value*, unsigned> known_;
};

}  // namespace

void infer_alignment(llvm::Function& function, llvm::FunctionAnalysisManager& analyses) {
  llvm::DomConditionCache conditions;
  for (llvm::BranchInst* branch : all<llvm::BranchInst>(function)) {
    if (branch->isConditional()) conditions.registerBranch(branch);
  }
  llvm::SimplifyQuery query(function.getDataLayout(),
                            &analyses.getResult<llvm::DominatorTreeAnalysis>(function),
                            &analyses.getResult<llvm::AssumptionAnalysis>(function));
  query.DC = &conditions;
  for (llvm::BasicBlock& block : function) {
    LowZeros zeros(analyses.getResult<llvm::ScalarEvolutionAnalysis>(function),
                   query.getWithInstruction(block.getTerminator()));
    for (llvm::Instruction& access : block) {
      Value* address = llvm::getLoadStorePointerOperand(&access);
      if (address == nullptr) continue;
      const llvm::Align alignment(uint64_t{1} << zeros.of(address));
      llvm::setLoadStoreAlignment(&access, std::max(llvm::getLoadStoreAlignment(&access), alignment));
    }
  }
}

ResidueAliases::ResidueAliases(llvm::Function& function) : layout_(function.getDataLayout()) {
  for (const llvm::Instruction& access : llvm::instructions(function)) {
    const Value* address = llvm::getLoadStorePointerOperand(&access);
    if (address == nullptr) continue;
    const auto [base, offset] = split(address);
    Base& known = bases_[{access.getParent(), base}];
    known.value = const_cast<Value*>(base);
    known.alignment =
        std::max(known.alignment, llvm::commonAlignment(llvm::getLoadStoreAlignment(&access), offset));
  }
}

llvm::AliasResult ResidueAliases::alias(const llvm::MemoryLocation& a, const llvm::MemoryLocation& b,
                                        llvm::AAQueryInfo& /*query*/,
                                        const llvm::Instruction* context) const {
  if (context == nullptr || !a.Size.hasValue() || !b.Size.hasValue()) return llvm::AliasResult::MayAlias;
  const auto alignment_of = [&](const Value* base) {
    const auto found = bases_.find({context->getParent(), base});
    return found != bases_.end() && found->second.value != nullptr ? found->second.alignment.value() : 1;
  };
  const auto [first, first_offset] = split(a.Ptr);
  const auto [second, second_offset] = split(b.Ptr);
  const uint64_t piece = std::min(alignment_of(first), alignment_of(second));
  const uint64_t distance = (second_offset - first_offset) % piece;
  const bool are_apart = distance >= a.Size.getValue() && distance + b.Size.getValue() <= piece;
  return are_apart ? llvm::AliasResult::NoAlias : llvm::AliasResult::MayAlias;
}

std::pair<const Value*, uint64_t> ResidueAliases::split(const Value* address) const {
  llvm::APInt offset(layout_.getIndexTypeSizeInBits(address->getType()), 0);
  const Value* base = address->stripAndAccumulateConstantOffsets(layout_, offset, true);
  return {base, offset.getZExtValue()};
}

}  // namespace safecuda::codegen::emit
