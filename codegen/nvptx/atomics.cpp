// Atomics. LLVM drops the order of a read-modify-write, so each is relaxed and stands between fences.
#include <algorithm>

#include "codegen/nvptx/emitter.h"

namespace safecuda::codegen::nvptx {

using ir::AtomicKind;
using ir::OpKind;
using llvm::AtomicOrdering;
using Rmw = llvm::AtomicRMWInst;

namespace {

// The kinds that combine the old value with one operand.
struct Combination {
  AtomicKind kind;
  OpKind primitive;
  Rmw::BinOp on_unsigned;
  Rmw::BinOp on_signed;
};

const Combination& combination_of(AtomicKind kind) {
  static constexpr std::array<Combination, 6> kTable = {{
      {AtomicKind::Add, OpKind::Add, Rmw::Add, Rmw::Add},
      {AtomicKind::Min, OpKind::Min, Rmw::UMin, Rmw::Min},
      {AtomicKind::Max, OpKind::Max, Rmw::UMax, Rmw::Max},
      {AtomicKind::And, OpKind::And, Rmw::And, Rmw::And},
      {AtomicKind::Or, OpKind::Or, Rmw::Or, Rmw::Or},
      {AtomicKind::Xor, OpKind::Xor, Rmw::Xor, Rmw::Xor},
  }};
  return *std::ranges::find(kTable, kind, &Combination::kind);
}

class Atomic {
 public:
  Atomic(Emitter& e, const ir::Op& op, Value* address, llvm::ArrayRef<Value*> operands)
      : e_(e),
        info_(op.info<ir::AccessInfo>()),
        element_(e.kernel[op.operands[0]].info<ir::ArrayInfo>().element),
        type_(e.memory_type_of(element_)),
        width_(8 * size_of(element_)),
        alignment_(size_of(element_)),
        space_(address->getType()->getPointerAddressSpace()),
        scope_(e.getContext().getOrInsertSyncScopeID(space_ == kSharedSpace ? "block" : "device")),
        address_(address),
        operands_(operands) {}

  Value* emit() {
    if (space_ != kGlobalSpace && space_ != kSharedSpace) return on_own_memory();
    const bool acquires = info_.order == ir::MemoryOrder::Acquire || info_.order == ir::MemoryOrder::AcqRel;
    const bool releases = info_.order == ir::MemoryOrder::Release || info_.order == ir::MemoryOrder::AcqRel;
    const bool is_load = info_.atomic == AtomicKind::Load;
    const bool is_store = info_.atomic == AtomicKind::Store;
    if (releases && !is_store) e_.CreateFence(AtomicOrdering::AcquireRelease, scope_);
    Value* old =
        is_load    ? e_.from_bits(load(acquires ? AtomicOrdering::Acquire : AtomicOrdering::Monotonic), type_)
        : is_store ? store(releases ? AtomicOrdering::Release : AtomicOrdering::Monotonic)
                   : modify();
    if (acquires && !is_load) e_.CreateFence(AtomicOrdering::AcquireRelease, scope_);
    return old;
  }

 private:
  Value* bits(Value* value) const { return e_.to_bits(value, width_); }

  Value* load(AtomicOrdering order) const {
    llvm::LoadInst* load = e_.CreateAlignedLoad(e_.getIntNTy(width_), address_, alignment_);
    load->setAtomic(order, scope_);
    return load;
  }

  Value* store(AtomicOrdering order) const {
    e_.CreateAlignedStore(bits(operands_[0]), address_, alignment_)->setAtomic(order, scope_);
    return llvm::Constant::getNullValue(type_);
  }

  Value* rmw(Rmw::BinOp operation, Value* operand) const {
    return e_.CreateAtomicRMW(operation, address_, operand, alignment_, AtomicOrdering::Monotonic, scope_);
  }

  Value* compare_and_swap(Value* expected, Value* desired) const {
    return e_.CreateExtractValue(
        e_.CreateAtomicCmpXchg(address_, bits(expected), bits(desired), alignment_, AtomicOrdering::Monotonic,
                               AtomicOrdering::Monotonic, scope_),
        0);
  }

  Value* modify() const {
    const AtomicKind kind = info_.atomic;
    if (kind == AtomicKind::Take) return take();
    if (kind == AtomicKind::Cas) return e_.from_bits(compare_and_swap(operands_[0], operands_[1]), type_);
    if (kind == AtomicKind::Exchange) return e_.from_bits(rmw(Rmw::Xchg, bits(operands_[0])), type_);
    if (is_integer(element_)) {
      const Combination& combination = combination_of(kind);
      return rmw(is_signed_integer(element_) ? combination.on_signed : combination.on_unsigned, operands_[0]);
    }
    return kind == AtomicKind::Add && width_ > 8 ? rmw(Rmw::FAdd, operands_[0]) : retry();
  }

  // A thread that takes the counter past its limit pulls it back before it takes again. So the excess is at
  // most one `int` for each resident thread, and the counter cannot wrap.
  Value* take() const {
    Value* limit = e_.getInt64(ir::kCounterLimit);
    Value* old = rmw(Rmw::Add, operands_[0]);
    e_.when(e_.CreateICmpUGT(old, limit), [&] { rmw(Rmw::UMin, limit); });
    return e_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, old, limit);
  }

  Value* retry() const {
    Value* first = load(AtomicOrdering::Monotonic);
    llvm::BasicBlock* before = e_.GetInsertBlock();
    llvm::BasicBlock* attempt = e_.new_block();
    llvm::BasicBlock* after = e_.new_block();
    e_.CreateBr(attempt);
    e_.SetInsertPoint(attempt);
    llvm::PHINode* expected = e_.CreatePHI(first->getType(), 2);
    Value* old = e_.from_bits(expected, type_);
    Value* seen = compare_and_swap(expected, updated(old));
    expected->addIncoming(first, before);
    expected->addIncoming(seen, attempt);
    e_.CreateCondBr(e_.CreateICmpEQ(seen, expected), after, attempt);
    e_.SetInsertPoint(after);
    return old;
  }

  Value* on_own_memory() const {
    Value* old = e_.CreateAlignedLoad(type_, address_, alignment_);
    e_.CreateAlignedStore(updated(old), address_, alignment_);
    return old;
  }

  // What memory holds afterwards.
  Value* updated(Value* old) const {
    const AtomicKind kind = info_.atomic;
    if (kind == AtomicKind::Load) return old;
    if (kind == AtomicKind::Store || kind == AtomicKind::Exchange) return operands_[0];
    if (kind == AtomicKind::Cas)
      return e_.CreateSelect(e_.CreateICmpEQ(bits(old), bits(operands_[0])), operands_[1], old);
    if (kind == AtomicKind::Take) {
      return e_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, e_.CreateAdd(old, operands_[0]),
                                      e_.getInt64(ir::kCounterLimit));
    }
    return e_.to_memory(combine(e_, combination_of(kind).primitive, element_, e_.from_memory(old, element_),
                                e_.from_memory(operands_[0], element_)));
  }

  Emitter& e_;
  const ir::AccessInfo& info_;
  ir::Type element_;
  llvm::Type* type_;
  unsigned width_;
  llvm::Align alignment_;
  unsigned space_;
  llvm::SyncScope::ID scope_;
  Value* address_;
  llvm::ArrayRef<Value*> operands_;
};

}  // namespace

Value* emit_atomic(Emitter& e, const ir::Op& op, Value* address, llvm::ArrayRef<Value*> operands) {
  return Atomic(e, op, address, operands).emit();
}

}  // namespace safecuda::codegen::nvptx
