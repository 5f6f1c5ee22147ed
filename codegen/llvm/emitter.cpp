#include "codegen/llvm/emitter.h"

#include <llvm/IR/MDBuilder.h>

#include "codegen/analysis/neighbours.h"

namespace safecuda::codegen::emit {

llvm::FunctionType* signature(llvm::Type* result, llvm::ArrayRef<Value*> operands) {
  return llvm::FunctionType::get(result, mapped(operands, &Value::getType), false);
}

Emitter::Emitter(llvm::Module& module, const Function& kernel, Variant variant)
    : IRBuilder(module.getContext()),
      module(module),
      kernel(kernel),
      values(kernel.ops.size()),
      written(kernel.ops.size()),
      alias_domain(llvm::MDBuilder(getContext()).createAnonymousAliasScopeDomain()) {
  if (variant == Variant::Aligned) aligned = alignment_needs(kernel);
  walk(kernel, kernel.body, [&](OpId id) {
    const Op& op = kernel[id];
    if (op.kind == OpKind::Shared)
      shared_alignment = std::max(shared_alignment, llvm::Align(op.info<StorageInfo>().alignment));
    for (const MemoryAccess& access : accesses_of(kernel, op)) {
      if (access.may_write()) written[access.storage.index] = true;
    }
  });
}

Values Emitter::values_of(Operands ids) {
  return mapped(ids, [&](OpId id) { return value(id); });
}

llvm::Type* Emitter::type_of(Type type) {
  if (type == Type::Void) return getVoidTy();
  if (type == Type::Bool) return getInt1Ty();
  if (type == Type::F16) return getHalfTy();
  if (type == Type::BF16) return getBFloatTy();
  if (type == Type::F32) return getFloatTy();
  if (type == Type::F64) return getDoubleTy();
  return getIntNTy(8 * size_of(type));
}

llvm::Type* Emitter::memory_type_of(Type type) { return type == Type::Bool ? getInt8Ty() : type_of(type); }

Value* Emitter::to_memory(Value* value) {
  return value->getType() == getInt1Ty() ? to_bits(value, 8) : value;
}

Value* Emitter::from_memory(Value* value, Type type) {
  return type == Type::Bool ? CreateIsNotNull(value) : value;
}

Value* Emitter::constant(Scalar scalar) { return from_bits(getInt64(scalar.bits), type_of(scalar.type)); }

Value* Emitter::to_bits(Value* value, unsigned width) {
  return CreateZExtOrTrunc(CreateBitCast(value, getIntNTy(value->getType()->getScalarSizeInBits())),
                           getIntNTy(width));
}

Value* Emitter::from_bits(Value* bits, llvm::Type* type) {
  return CreateBitCast(to_bits(bits, type->getScalarSizeInBits()), type);
}

Value* Emitter::extend(OpId integer, llvm::Type* type) {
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

}  // namespace safecuda::codegen::emit
