#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>

#include "codegen/llvm/emitter.h"
#include "codegen/nvidia/ptx/passes.h"

namespace safecuda::codegen::emit {
namespace {

constexpr unsigned kConstantSpace = 4;

// Whether it calls an intrinsic with this in its name, or is assembly with this in its text.
bool mentions(const llvm::Instruction& instruction, llvm::StringRef part) {
  const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
  if (call == nullptr) return false;
  const auto* assembly = llvm::dyn_cast<llvm::InlineAsm>(call->getCalledOperand());
  return (assembly != nullptr ? assembly->getAsmString() : call->getCalledOperand()->getName())
      .contains(part);
}

// The values that no amount of unrolling, branch threading or forwarding of stores can make constant.
class RunTimeValues {
 public:
  explicit RunTimeValues(const llvm::Function& function) {
    for (const llvm::Instruction& instruction : llvm::instructions(function)) {
      if (const auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction))
        stored_to_.insert_range(objects_of(store->getPointerOperand()));
    }
  }

  bool has(const Value* value) const { return llvm::isa<llvm::Argument>(value) || values_.contains(value); }

  // Gives whether it is one. What comes round a loop has not been met yet, and so counts as known.
  bool meet(const llvm::Instruction& instruction) {
    if (is_run_time(instruction)) values_.insert(&instruction);
    return has(&instruction);
  }

  void spread_from(const Value* value) {
    values_.insert(value);
    for (llvm::SmallVector<const Value*> pending = {value}; !pending.empty();) {
      for (const llvm::User* user : pending.pop_back_val()->users()) {
        if (!has(user) && meet(*llvm::cast<llvm::Instruction>(user))) pending.push_back(user);
      }
    }
  }

 private:
  static llvm::SmallVector<const Value*> objects_of(const Value* pointer) {
    llvm::SmallVector<const Value*> objects;
    llvm::getUnderlyingObjects(pointer, objects, nullptr, 0);
    return objects;
  }

  bool is_run_time(const llvm::Instruction& instruction) const {
    const auto is_one = [&](const Value* value) { return has(value); };
    if (const auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction)) {
      return llvm::all_of(objects_of(load->getPointerOperand()), [&](const Value* object) {
        return llvm::isa<llvm::Argument>(object) && !stored_to_.contains(object);
      });
    }
    if (llvm::isa<llvm::PHINode, llvm::InsertElementInst, llvm::InsertValueInst>(instruction))
      return llvm::all_of(instruction.operand_values(), is_one);
    if (llvm::isa<llvm::SelectInst>(instruction))
      return has(instruction.getOperand(1)) && has(instruction.getOperand(2));
    // A branch can tell an integer's value.
    if (llvm::isa<llvm::SIToFPInst, llvm::UIToFPInst, llvm::CmpInst>(instruction)) return false;
    if (mentions(instruction, "shfl")) return has(instruction.getOperand(1));
    return mentions(instruction, "mma") || llvm::any_of(instruction.operand_values(), is_one);
  }

  llvm::SmallPtrSet<const Value*, 8> stored_to_;
  llvm::DenseSet<const Value*> values_;
};

// The host could write it, so ptxas must read it. It does so as an operand, at no cost.
llvm::GlobalVariable* unknown_zero(llvm::Module& module) {
  constexpr llvm::StringLiteral kName = "__safecuda_zero";
  if (llvm::GlobalVariable* zero = module.getNamedGlobal(kName)) return zero;
  llvm::Type* type = llvm::Type::getInt64Ty(module.getContext());
  return new llvm::GlobalVariable(module, type, false, llvm::GlobalValue::InternalLinkage,
                                  llvm::Constant::getNullValue(type), kName, nullptr,
                                  llvm::GlobalValue::NotThreadLocal, kConstantSpace, true);
}

// The same number, made where the builder stands.
Value* hidden(llvm::IRBuilderBase& builder, Value* value) {
  llvm::Type* bits = builder.getIntNTy(value->getType()->getPrimitiveSizeInBits());
  Value* zero = builder.CreateLoad(bits, unknown_zero(*builder.GetInsertBlock()->getModule()));
  return builder.CreateBitCast(builder.CreateXor(builder.CreateBitCast(value, bits), zero), value->getType());
}

// Of the value and what it is nearly made from, the one with the most users. Hiding the `top` of every
// `exp2(x - top)` takes one instruction for all.
llvm::Instruction* busiest_source(llvm::Instruction& value, int depth) {
  llvm::Instruction* busiest = &value;
  const bool is_arithmetic =
      llvm::isa<llvm::BinaryOperator, llvm::UnaryOperator>(value) || mentions(value, "fma");
  if (depth == 0 || !is_arithmetic) return busiest;
  for (Value* operand : value.operand_values()) {
    auto* source = llvm::dyn_cast<llvm::Instruction>(operand);
    if (source != nullptr) source = busiest_source(*source, depth - 1);
    if (source != nullptr && source->getNumUses() > busiest->getNumUses()) busiest = source;
  }
  return busiest;
}

void hide_operand(llvm::Instruction& approximation, RunTimeValues& run_time) {
  constexpr int kDepth = 3;
  llvm::IRBuilder<> builder(&approximation);
  Value* source = approximation.getOperand(0);
  llvm::SmallVector<llvm::Use*> uses = {&approximation.getOperandUse(0)};
  if (auto* computed = llvm::dyn_cast<llvm::Instruction>(source)) {
    source = computed = busiest_source(*computed, kDepth);
    uses.assign(llvm::to_vector(llvm::make_pointer_range(source->uses())));
    builder.SetInsertPoint(*computed->getInsertionPointAfterDef());
  }
  Value* replacement = hidden(builder, source);
  for (llvm::Use* use : uses) use->set(replacement);
  run_time.spread_from(replacement);
}

}  // namespace

void keep_approximations(llvm::Function& function, llvm::FunctionAnalysisManager& /*analyses*/) {
  RunTimeValues run_time(function);
  for (llvm::BasicBlock* block : llvm::ReversePostOrderTraversal(&function)) {
    for (llvm::Instruction& instruction : *block) {
      if (!run_time.meet(instruction) && mentions(instruction, ".approx") &&
          instruction.getOperand(0)->getType()->isFloatingPointTy())
        hide_operand(instruction, run_time);
    }
  }
}

}  // namespace safecuda::codegen::emit
