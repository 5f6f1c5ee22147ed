// Pieces of PTX inside LLVM's ir.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <llvm/IR/InlineAsm.h>

#include "codegen/llvm/emitter.h"

namespace safecuda::codegen::emit {

// How far LLVM may move a piece of PTX.
enum class AsmEffect : uint8_t {
  Pure,
  Hidden,      // It touches only memory that nothing else in the kernel does.
  Ordered,     // It keeps its place among all accesses.
  Collective,  // The same, and it is never copied to the sides of a branch.
};

inline llvm::CallInst* create_ptx(llvm::IRBuilderBase& builder, AsmEffect effect, llvm::Type* result,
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

// The operands of one piece of PTX. Each is added as the text that names it, outputs first.
class AsmOperands {
 public:
  explicit AsmOperands(llvm::IRBuilderBase& builder) : builder_(builder) {}

  std::string output(llvm::Type* type) {
    results_.push_back(type);
    return add(std::string("=") + constraint_of(type));
  }

  std::string outputs(size_t count, llvm::Type* type) {
    std::vector<std::string> names;
    for (size_t i = 0; i < count; i++) names.push_back(output(type));
    return braced(names);
  }

  // Outputs that start as these values, in the same registers.
  std::string updates(llvm::ArrayRef<Value*> values) {
    std::vector<std::string> names;
    for (Value* value : values) {
      tied_.emplace_back(results_.size(), value);
      names.push_back(output(value->getType()));
    }
    return braced(names);
  }

  std::string input(Value* value) {
    inputs_.push_back(value);
    return add(constraint_of(value->getType()));
  }

  std::string inputs(llvm::ArrayRef<Value*> values) {
    std::vector<std::string> names;
    for (Value* value : values) names.push_back(input(value));
    return braced(names);
  }

  Values run(AsmEffect effect, const std::string& text) {
    for (const auto& [output, value] : tied_) {
      constraints_.push_back(std::to_string(output));
      inputs_.push_back(value);
    }
    llvm::Type* type = results_.empty()       ? builder_.getVoidTy()
                       : results_.size() == 1 ? results_[0]
                                              : llvm::StructType::get(builder_.getContext(), results_);
    Value* call =
        create_ptx(builder_, effect, type, text, fmt::to_string(fmt::join(constraints_, ",")), inputs_);
    if (results_.size() == 1) return {call};
    Values values;
    for (unsigned i = 0; i < results_.size(); i++) values.push_back(builder_.CreateExtractValue(call, i));
    return values;
  }

 private:
  static std::string braced(const std::vector<std::string>& names) {
    return fmt::format("{{{}}}", fmt::join(names, ", "));
  }

  static const char* constraint_of(const llvm::Type* type) {
    if (type->isFloatTy()) return "f";
    if (type->isPointerTy() || type->isIntegerTy(64)) return "l";
    return type->isIntegerTy(1) ? "b" : type->isIntegerTy(16) ? "h" : "r";
  }

  std::string add(std::string constraint) {
    constraints_.push_back(std::move(constraint));
    return fmt::format("${}", constraints_.size() - 1);
  }

  llvm::IRBuilderBase& builder_;
  std::vector<llvm::Type*> results_;
  std::vector<std::pair<size_t, Value*>> tied_;
  std::vector<Value*> inputs_;
  std::vector<std::string> constraints_;
};

}  // namespace safecuda::codegen::emit
