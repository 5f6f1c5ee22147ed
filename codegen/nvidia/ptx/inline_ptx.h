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

// Gives its outputs. The constraints are in LLVM's syntax, those of the outputs first.
inline Values call_asm(llvm::IRBuilderBase& builder, AsmEffect effect, const std::string& text,
                       std::vector<std::string> constraints, llvm::ArrayRef<llvm::Type*> outputs,
                       llvm::ArrayRef<Value*> inputs) {
  if (effect >= AsmEffect::Ordered) constraints.emplace_back("~{memory}");
  llvm::Type* result = outputs.empty()       ? builder.getVoidTy()
                       : outputs.size() == 1 ? outputs[0]
                                             : llvm::StructType::get(builder.getContext(), outputs);
  const std::string list = fmt::to_string(fmt::join(constraints, ","));
  llvm::CallInst* call = builder.CreateCall(
      llvm::InlineAsm::get(signature(result, inputs), text, list, effect != AsmEffect::Pure), inputs);
  call->setDoesNotThrow();
  if (effect == AsmEffect::Pure) call->setDoesNotAccessMemory();
  if (effect == AsmEffect::Hidden) call->setOnlyAccessesInaccessibleMemory();
  call->addFnAttr(effect == AsmEffect::Collective ? llvm::Attribute::Convergent
                                                  : llvm::Attribute::WillReturn);
  if (outputs.size() == 1) return {call};
  Values values;
  for (unsigned i = 0; i < outputs.size(); i++) values.push_back(builder.CreateExtractValue(call, i));
  return values;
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
    return braced(mapped(values, [&](Value* value) { return input(value); }));
  }

  Values run(AsmEffect effect, const std::string& text) {
    for (const auto& [output, value] : tied_) {
      constraints_.push_back(std::to_string(output));
      inputs_.push_back(value);
    }
    return call_asm(builder_, effect, text, constraints_, results_, inputs_);
  }

 private:
  static std::string braced(const std::vector<std::string>& names) {
    return fmt::format("{{{}}}", fmt::join(names, ", "));
  }

  static const char* constraint_of(const llvm::Type* type) {
    if (type->isFloatTy()) return "f";
    if (type->isDoubleTy()) return "d";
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

// For a text that numbers its operands itself, the result first. Gives null if that is void.
inline Value* create_ptx(llvm::IRBuilderBase& builder, AsmEffect effect, llvm::Type* result,
                         const std::string& text, llvm::ArrayRef<Value*> operands = {}) {
  AsmOperands ptx(builder);
  if (!result->isVoidTy()) ptx.output(result);
  ptx.inputs(operands);
  const Values results = ptx.run(effect, text);
  return results.empty() ? nullptr : results.front();
}

}  // namespace safecuda::codegen::emit
