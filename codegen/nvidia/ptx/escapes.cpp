// What reaches outside the language: the report of a failed check, `printf` and `asm`.
#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/MDBuilder.h>

#include "base/error.h"
#include "codegen/nvidia/ptx/ptx_emitter.h"
#include "ir/nvidia/abi.h"

namespace safecuda::codegen::emit {
namespace {

Value* recorded_flag(PtxEmitter& e) {
  if (e.has_recorded == nullptr) {
    llvm::AllocaInst* flag = e.new_slot(e.getInt1Ty());
    llvm::IRBuilder<>(flag->getParent(), std::next(flag->getIterator())).CreateStore(e.getFalse(), flag);
    e.has_recorded = flag;
  }
  return e.has_recorded;
}

llvm::MDNode* rarely(PtxEmitter& e) {
  return llvm::MDBuilder(e.getContext()).createBranchWeights(1, 1 << 20);
}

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

// The record may be in the host's memory, where an atomic is slow, so later failures only read it.
void record_failure(PtxEmitter& e, uint32_t check, Value* block, const Values& shown) {
  std::string text = fmt::format(
      "{{ .reg .b32 old; .reg .pred first; ld.volatile.global.u32 old, [$1]; setp.eq.u32 first, old, 0; "
      "@first atom.global.cas.b32 old, [$1], 0, {}; setp.eq.u32 first, old, 0;",
      check);
  AsmOperands ptx(e);
  ptx.output(e.getInt32Ty());
  ptx.input(e.failure);
  const auto store = [&](size_t offset, Value* value) {
    const unsigned width = value->getType()->getScalarSizeInBits();
    text += fmt::format(" @first st.global.b{} [$1+{}], {};", width, offset, ptx.input(value));
  };
  store(offsetof(CheckFailure, block), block);
  store(offsetof(CheckFailure, thread), thread_id(e));
  for (size_t i = 0; i < shown.size(); i++) store(offsetof(CheckFailure, shown) + i * sizeof(Bits), shown[i]);
  Value* old = ptx.run(AsmEffect::Hidden, text + " mov.b32 $0, old; }").front();
  Value* flag = recorded_flag(e);
  e.CreateStore(e.CreateOr(e.CreateLoad(e.getInt1Ty(), flag), e.CreateIsNull(old)), flag);
}

Value* PtxEmitter::emit_check(OpId id) {
  Value* holds = value(obligation_parts(kernel[id]).condition);
  const auto record = [&] {
    Value* block = block_id(*this);
    Values shown;
    for (const OpId number : obligation_parts(kernel[id]).shown)
      shown.push_back(extend(number, getInt64Ty()));
    record_failure(*this, id.index + 1, block, shown);
  };
  when(CreateNot(holds), record, rarely(*this));
  return holds;
}

// Waiting here, and not at the check, keeps loops out of the kernel's own and leaves its barriers alone.
void hold_failed_launch(PtxEmitter& e) {
  if (e.has_recorded == nullptr) return;
  const std::string text = fmt::format(
      "{{ .reg .b32 hold; .reg .b64 start, spent; .reg .pred again; fence.acq_rel.sys; "
      "mov.u64 start, %globaltimer; held: nanosleep.u32 20000; ld.volatile.global.u32 hold, [$0+{}]; "
      "mov.u64 spent, %globaltimer; sub.u64 spent, spent, start; setp.lt.u64 again, spent, {}; "
      "setp.ne.and.u32 again, hold, 0, again; @again bra held; }}",
      offsetof(CheckFailure, hold), kMaxHoldNanoseconds);
  const auto wait = [&] { create_ptx(e, AsmEffect::Ordered, e.getVoidTy(), text, {e.failure}); };
  e.when(e.CreateLoad(e.getInt1Ty(), e.has_recorded), wait, rarely(e));
}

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
