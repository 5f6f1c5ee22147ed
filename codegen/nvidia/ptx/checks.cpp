// Run-time checks, and the report of one that failed.
//
// A check takes no branch, which would keep the loads around it from being in flight together. A thread only
// notes its first failure in registers, and reports it from one cold place when it ends.
#include <fmt/format.h>
#include <llvm/IR/MDBuilder.h>

#include <algorithm>

#include "codegen/analysis/integers.h"
#include "codegen/analysis/uses.h"
#include "codegen/nvidia/ptx/ptx_emitter.h"
#include "ir/nvidia/abi.h"

namespace safecuda::codegen::emit {
namespace {

Value* slot_of_zero(PtxEmitter& e, llvm::Type* type) {
  llvm::AllocaInst* slot = e.new_slot(type);
  llvm::IRBuilder<>(slot->getParent(), std::next(slot->getIterator()))
      .CreateStore(llvm::Constant::getNullValue(type), slot);
  return slot;
}

Value* noted_check(PtxEmitter& e) {
  if (e.noted_check == nullptr) e.noted_check = slot_of_zero(e, e.getInt32Ty());
  return e.noted_check;
}

// The narrowest form of a number that a message shows.
OpId shown_form(const Function& kernel, OpId number) {
  const OpId source = narrow_source(kernel, number);
  return source ? source : number;
}

// Whether it takes no register until the report.
bool is_at_hand(const Function& kernel, OpId number) {
  return kernel[number].kind == OpKind::Const || std::ranges::count(kernel.setup, number) > 0;
}

// The slots of the I32s that hold a noted number, from the low one. All checks share them.
Values words_for(PtxEmitter& e, OpId number, size_t& used) {
  Values words;
  for (int bytes = 0; bytes < size_of(e.kernel[number].type); bytes += kRegisterBytes) {
    if (used == e.noted_words.size()) e.noted_words.push_back(slot_of_zero(e, e.getInt32Ty()));
    words.push_back(e.noted_words[used++]);
  }
  return words;
}

// What the check's message shows, as I64s, if it is the one that was noted.
Values shown_by(PtxEmitter& e, const Op& check) {
  size_t used = 0;
  return mapped(obligation_parts(check).shown, [&](OpId shown) -> Value* {
    const OpId number = shown_form(e.kernel, shown);
    const Op& op = e.kernel[number];
    if (op.kind == OpKind::Const) return e.getInt64(op.info<Bits>());
    if (is_at_hand(e.kernel, number)) return e.extend(number, e.getInt64Ty());
    const Values words = mapped(words_for(e, number, used),
                                [&](Value* slot) -> Value* { return e.CreateLoad(e.getInt32Ty(), slot); });
    return words.size() > 1 ? pack(e, words, e.getInt64Ty())
                            : e.CreateIntCast(words.front(), e.getInt64Ty(), is_signed_integer(op.type));
  });
}

}  // namespace

// The record may be in the host's memory, where an atomic is slow, so later failures only read it.
Value* record_failure(PtxEmitter& e, Value* check, Value* block, const Values& shown) {
  AsmOperands ptx(e);
  ptx.output(e.getInt32Ty());
  ptx.input(e.failure);
  std::string text = fmt::format(
      "{{ .reg .b32 old; .reg .pred first; ld.volatile.global.u32 old, [$1]; setp.eq.u32 first, old, 0; "
      "@first atom.global.cas.b32 old, [$1], 0, {}; setp.eq.u32 first, old, 0;",
      ptx.input(check));
  const auto store = [&](size_t offset, Value* value) {
    const unsigned width = value->getType()->getScalarSizeInBits();
    text += fmt::format(" @first st.global.b{} [$1+{}], {};", width, offset, ptx.input(value));
  };
  store(offsetof(CheckFailure, block), block);
  store(offsetof(CheckFailure, thread), thread_id(e));
  for (size_t i = 0; i < shown.size(); i++) store(offsetof(CheckFailure, shown) + i * sizeof(Bits), shown[i]);
  return e.CreateIsNull(ptx.run(AsmEffect::Hidden, text + " mov.b32 $0, old; }").front());
}

void hold_failed_launch(PtxEmitter& e, Value* has_recorded) {
  const std::string text = fmt::format(
      "{{ .reg .b32 hold; .reg .b64 start, spent; .reg .pred again; fence.acq_rel.sys; "
      "mov.u64 start, %globaltimer; held: nanosleep.u32 20000; ld.volatile.global.u32 hold, [$0+{}]; "
      "mov.u64 spent, %globaltimer; sub.u64 spent, spent, start; setp.lt.u64 again, spent, {}; "
      "setp.ne.and.u32 again, hold, 0, again; @again bra held; }}",
      offsetof(CheckFailure, hold), kMaxHoldNanoseconds);
  e.when(has_recorded, [&] { create_ptx(e, AsmEffect::Ordered, e.getVoidTy(), text, {e.failure}); });
}

Value* PtxEmitter::emit_check(OpId id) {
  const ObligationParts parts = obligation_parts(kernel[id]);
  Value* holds = value(parts.condition);
  Value* first = emit::noted_check(*this);
  Value* is_settled = CreateOr(holds, CreateIsNotNull(CreateLoad(getInt32Ty(), first)));
  const auto note = [&](Value* slot, Value* word) {
    CreateStore(CreateSelect(is_settled, CreateLoad(getInt32Ty(), slot), word), slot);
  };
  note(first, getInt32(id.index + 1));
  size_t used = 0;
  for (const OpId shown : parts.shown) {
    const OpId number = shown_form(kernel, shown);
    if (is_at_hand(kernel, number)) continue;
    uint64_t shift = 0;
    for (Value* slot : words_for(*this, number, used))
      note(slot,
           CreateTrunc(CreateLShr(extend(number, getInt64Ty()), std::exchange(shift, 32)), getInt32Ty()));
  }
  return holds;
}

void report_failed_check(PtxEmitter& e) {
  if (!contains(e.kernel, e.kernel.body, OpKind::Check)) return;
  Value* noted = e.CreateLoad(e.getInt32Ty(), noted_check(e));
  const auto report = [&] {
    Values shown;
    walk(e.kernel, e.kernel.body, [&](OpId id) {
      if (e.kernel[id].kind != OpKind::Check) return;
      Value* is_noted = e.CreateICmpEQ(noted, e.getInt32(id.index + 1));
      const Values own = shown_by(e, e.kernel[id]);
      for (size_t i = 0; i < own.size(); i++) {
        if (i == shown.size()) shown.push_back(own[i]);
        if (shown[i] != own[i]) shown[i] = e.CreateSelect(is_noted, own[i], shown[i]);
      }
    });
    Value* block = block_id(e);
    hold_failed_launch(e, record_failure(e, noted, block, shown));
  };
  e.when(e.CreateIsNotNull(noted), report, llvm::MDBuilder(e.getContext()).createUnlikelyBranchWeights());
}

}  // namespace safecuda::codegen::emit
