// What reaches outside the language: `printf` and `asm`.
#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>

#include "base/error.h"
#include "codegen/nvidia/ptx/ptx_emitter.h"

namespace safecuda::codegen::emit {
namespace {

// CUDA writes an operand as %0 and a percent sign as %%. LLVM writes ${0}, and a dollar sign as $$.
std::string in_llvm_syntax(llvm::StringRef text) {
  std::string result;
  while (!text.empty()) {
    if (text.consume_front("%%")) {
      result += '%';
    } else if (text.consume_front("$")) {
      result += "$$";
    } else if (text.size() > 1 && text[0] == '%' && llvm::isDigit(text[1])) {
      const llvm::StringRef number = text.drop_front().take_while(llvm::isDigit);
      result += "${" + number.str() + "}";
      text = text.drop_front(1 + number.size());
    } else {
      result += text.front();
      text = text.drop_front();
    }
  }
  return result;
}

llvm::Type* register_type(PtxEmitter& e, const std::string& constraint) {
  switch (constraint.empty() ? '\0' : constraint.back()) {
    case 'h': return e.getInt16Ty();
    case 'r': return e.getInt32Ty();
    case 'l':
    case 'n': return e.getInt64Ty();
    case 'f': return e.getFloatTy();
    case 'd': return e.getDoubleTy();
    default: throw UsageError(fmt::format("\"{}\" is not a constraint of `asm`", constraint));
  }
}

}  // namespace

void PtxEmitter::emit_printf(const Op& op) {
  const std::vector<llvm::Type*> types = mapped(values_of(op.operands), &Value::getType);
  llvm::StructType* layout = llvm::StructType::get(getContext(), types);
  Value* record =
      types.empty() ? llvm::cast<Value>(llvm::ConstantPointerNull::get(getPtrTy())) : new_slot(layout);
  for (unsigned i = 0; i < types.size(); i++)
    CreateStore(value(op.operands[i]), CreateStructGEP(layout, record, i));
  Value* format =
      CreateGlobalString(op.info<PrintfInfo>().format, "__safecuda_format", kGlobalSpace, &module);
  call("vprintf", getInt32Ty(), {CreateAddrSpaceCast(format, getPtrTy()), record});
}

void PtxEmitter::emit_asm(const Op& op) {
  const auto& info = op.info<AsmInfo>();
  if (llvm::StringRef(info.text).contains("exit")) report_failed_check(*this);
  const auto outputs = static_cast<unsigned>(info.outputs);
  std::vector<std::string> constraints = info.constraints;
  llvm::SmallVector<llvm::Type*> types;
  llvm::SmallVector<Value*> inputs;
  const auto add_input = [&](size_t i, Value* given) {
    if (is_signed_integer(kernel[op.operands[i]].type)) given = CreateSExt(given, getInt64Ty());
    inputs.push_back(from_bits(given, register_type(*this, info.constraints[i])));
  };
  const auto type_at = [&](size_t i) { return type_of(kernel[op.operands[i]].type); };
  for (size_t i = outputs; i < op.operands.size(); i++) add_input(i, value(op.operands[i]));
  for (size_t i = 0; i < outputs; i++) {
    types.push_back(register_type(*this, constraints[i]));
    if (!constraints[i].starts_with('+')) continue;
    // LLVM has no "+": the old value is one more input, tied to the output by its number.
    constraints[i][0] = '=';
    constraints.push_back(std::to_string(i));
    add_input(i, CreateLoad(type_at(i), value(op.operands[i])));
  }

  const Values given =
      call_asm(*this, AsmEffect::Collective, in_llvm_syntax(info.text), constraints, types, inputs);
  for (unsigned i = 0; i < outputs; i++) CreateStore(from_bits(given[i], type_at(i)), value(op.operands[i]));
}

}  // namespace safecuda::codegen::emit
