#include "codegen/nvptx/emitter.h"

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/MDBuilder.h>

#include "codegen/analysis/early_start.h"
#include "ir/nvidia/machine.h"

namespace safecuda::codegen::nvptx {
namespace {

llvm::FunctionType* signature(llvm::Type* result, llvm::ArrayRef<Value*> operands) {
  llvm::SmallVector<llvm::Type*> types;
  for (const Value* operand : operands) types.push_back(operand->getType());
  return llvm::FunctionType::get(result, types, false);
}

}  // namespace

Emitter::Emitter(llvm::Module& module, const ir::Function& kernel, const Target& target)
    : IRBuilder(module.getContext()),
      module(module),
      kernel(kernel),
      target(target),
      barriers(plan_barriers(kernel)),
      launch_wait(find_launch_wait(kernel)),
      values(kernel.ops.size()),
      // The previous kernel may still write any array, and a load that is called constant can move above the
      // wait.
      written(kernel.ops.size(), static_cast<bool>(launch_wait)),
      alias_domain(llvm::MDBuilder(getContext()).createAnonymousAliasScopeDomain()) {
  ir::walk(kernel, kernel.body, [&](ir::OpId id) {
    const ir::Op& op = kernel[id];
    if (op.kind == ir::OpKind::Shared)
      shared_alignment = std::max(shared_alignment, llvm::Align(op.info<ir::StorageInfo>().alignment));
    if (is_access(op.kind) && op.kind != ir::OpKind::Load)
      written[access_parts(kernel, op).storage.index] = true;
    if (is_instruction(op, ir::Instruction::StoreWide))
      written[kernel[op.operands[0]].operands[0].index] = true;
    if (is_instruction(op, ir::Instruction::TensorStore)) {
      written[kernel[kernel.plan.tensor_maps[op.info<ir::MachineInfo>().map].array].operands[0].index] = true;
    }
  });
}

llvm::Type* Emitter::type_of(ir::Type type) {
  if (type == ir::Type::Void) return getVoidTy();
  if (type == ir::Type::Bool) return getInt1Ty();
  if (type == ir::Type::F16) return getHalfTy();
  if (type == ir::Type::BF16) return getBFloatTy();
  if (type == ir::Type::F32) return getFloatTy();
  if (type == ir::Type::F64) return getDoubleTy();
  return getIntNTy(8 * size_of(type));
}

llvm::Type* Emitter::memory_type_of(ir::Type type) {
  return type == ir::Type::Bool ? getInt8Ty() : type_of(type);
}

Value* Emitter::to_memory(Value* value) {
  return value->getType() == getInt1Ty() ? to_bits(value, 8) : value;
}

Value* Emitter::from_memory(Value* value, ir::Type type) {
  return type == ir::Type::Bool ? CreateIsNotNull(value) : value;
}

Value* Emitter::constant(ir::Scalar scalar) { return from_bits(getInt64(scalar.bits), type_of(scalar.type)); }

Value* Emitter::to_bits(Value* value, unsigned width) {
  return CreateZExtOrTrunc(CreateBitCast(value, getIntNTy(value->getType()->getScalarSizeInBits())),
                           getIntNTy(width));
}

Value* Emitter::from_bits(Value* bits, llvm::Type* type) {
  return CreateBitCast(to_bits(bits, type->getScalarSizeInBits()), type);
}

Value* Emitter::extend(ir::OpId integer, llvm::Type* type) {
  return CreateIntCast(value(integer), type, is_signed_integer(kernel[integer].type));
}

llvm::BasicBlock* Emitter::new_block() { return llvm::BasicBlock::Create(getContext(), "", function); }

llvm::AllocaInst* Emitter::new_slot(llvm::Type* type) {
  llvm::BasicBlock& entry = function->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

void Emitter::when(Value* condition, const std::function<void()>& then, llvm::MDNode* weights) {
  if (condition == getTrue()) return then();
  llvm::BasicBlock* taken = new_block();
  llvm::BasicBlock* after = new_block();
  CreateCondBr(condition, taken, after, weights);
  SetInsertPoint(taken);
  then();
  CreateBr(after);
  SetInsertPoint(after);
}

Value* Emitter::choose(Value* condition, const std::function<Value*()>& then, Value* otherwise) {
  if (condition == getTrue()) return then();
  Value* slot = new_slot(otherwise->getType());
  CreateStore(otherwise, slot);
  when(condition, [&] { CreateStore(then(), slot); });
  return CreateLoad(otherwise->getType(), slot);
}

llvm::CallInst* Emitter::call(const llvm::Twine& name, llvm::Type* result, llvm::ArrayRef<Value*> operands) {
  return CreateCall(module.getOrInsertFunction(name.str(), signature(result, operands)), operands);
}

llvm::CallInst* create_ptx(llvm::IRBuilderBase& builder, AsmEffect effect, llvm::Type* result,
                           const std::string& text, const std::string& constraints,
                           llvm::ArrayRef<Value*> operands) {
  std::string all = constraints;
  if (effect >= AsmEffect::Ordered) all += all.empty() ? "~{memory}" : ",~{memory}";
  llvm::FunctionType* type = signature(result, operands);
  llvm::CallInst* call =
      builder.CreateCall(type, llvm::InlineAsm::get(type, text, all, effect != AsmEffect::Pure), operands);
  call->setDoesNotThrow();
  switch (effect) {
    case AsmEffect::Pure: call->setDoesNotAccessMemory(); break;
    case AsmEffect::Hidden: call->setOnlyAccessesInaccessibleMemory(); break;
    case AsmEffect::Ordered: break;
    case AsmEffect::Collective: call->setConvergent(); return call;
  }
  call->addFnAttr(llvm::Attribute::WillReturn);
  return call;
}

Value* Emitter::special_register(const llvm::Twine& name, uint32_t low, uint32_t high) {
  if (low == high) return getInt32(low);
  llvm::CallInst* read = call("llvm.nvvm.read.ptx.sreg." + name, getInt32Ty(), {});
  read->setMetadata(
      llvm::LLVMContext::MD_range,
      llvm::MDBuilder(getContext()).createRange(llvm::APInt(32, low), llvm::APInt(32, high + 1)));
  return read;
}

Value* Emitter::thread_id() { return special_register("tid.x", 0, kernel.plan.threads - 1); }

// LLVM assumes nothing of what an external array holds, so unwritten shared memory reads as a fixed value.
Value* Emitter::shared_address(Value* offset) {
  constexpr llvm::StringLiteral kName = "__safecuda_shared";
  llvm::GlobalVariable* shared = module.getNamedGlobal(kName);
  if (shared == nullptr) {
    shared = new llvm::GlobalVariable(module, llvm::ArrayType::get(getInt8Ty(), 0), false,
                                      llvm::GlobalValue::ExternalLinkage, nullptr, kName, nullptr,
                                      llvm::GlobalValue::NotThreadLocal, kSharedSpace);
  }
  shared->setAlignment(std::max(shared->getAlign().valueOrOne(), shared_alignment));
  return CreateGEP(getInt8Ty(), shared, offset);
}

}  // namespace safecuda::codegen::nvptx
