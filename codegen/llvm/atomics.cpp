// Atomics. LLVM drops the order of a read-modify-write, so each is relaxed and stands between fences.
#include <algorithm>

#include "codegen/llvm/emitter.h"

namespace safecuda::codegen::emit {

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
  Atomic(Emitter& e, const Op& op, Value* address, llvm::ArrayRef<Value*> operands)
      : e_(e),
        info_(op.info<AccessInfo>()),
        array_(e.kernel[access_parts(e.kernel, op).array]),
        space_(address->getType()->getPointerAddressSpace()),
        address_(address),
        operands_(operands) {}

  Value* emit() {
    if (space_ != kGlobalSpace && space_ != kSharedSpace) return on_own_memory();
    const bool acquires = info_.order == MemoryOrder::Acquire || info_.order == MemoryOrder::AcqRel;
    const bool releases = info_.order == MemoryOrder::Release || info_.order == MemoryOrder::AcqRel;
    const bool is_load = info_.atomic == AtomicKind::Load;
    const bool is_store = info_.atomic == AtomicKind::Store;
    if (releases && !is_store) e_.CreateFence(AtomicOrdering::AcquireRelease, scope_);
    Value* old = is_load ? e_.from_bits(load(address_, e_.getIntNTy(width_),
                                             acquires ? AtomicOrdering::Acquire : AtomicOrdering::Monotonic),
                                        type_)
                 : is_store ? store(releases ? AtomicOrdering::Release : AtomicOrdering::Monotonic)
                            : modify_inside_array();
    if (acquires && !is_load) e_.CreateFence(AtomicOrdering::AcquireRelease, scope_);
    return old;
  }

 private:
  Value* bits(Value* value) const { return e_.to_bits(value, width_); }

  Value* load(Value* address, llvm::Type* type, AtomicOrdering order) const {
    llvm::LoadInst* load = e_.CreateAlignedLoad(type, address, llvm::Align(type->getIntegerBitWidth() / 8));
    load->setAtomic(order, scope_);
    return load;
  }

  Value* store(AtomicOrdering order) const {
    e_.CreateAlignedStore(bits(operands_.front()), address_, alignment_)->setAtomic(order, scope_);
    return llvm::Constant::getNullValue(type_);
  }

  Value* rmw(Rmw::BinOp operation, Value* operand) const {
    return e_.CreateAtomicRMW(operation, address_, operand, alignment_, AtomicOrdering::Monotonic, scope_);
  }

  Value* compare_and_swap(Value* address, Value* expected, Value* desired) const {
    return e_.CreateExtractValue(
        e_.CreateAtomicCmpXchg(address, bits(expected), bits(desired), alignment_, AtomicOrdering::Monotonic,
                               AtomicOrdering::Monotonic, scope_),
        0);
  }

  // LLVM changes a narrow element through the word around it. At the ends of an array, where the rest of that
  // word is not the array's, a 16-bit swap serves. There is none narrower, so a byte that is alone in its
  // aligned pair takes its neighbour along, unchanged.
  Value* modify_inside_array() const {
    if (width_ > 16 || (info_.atomic == AtomicKind::Add && e_.adds_atomically(element_))) return modify();
    Value* is_inside = is_word_inside_array();
    Value* old = e_.choose(is_inside, [&] { return modify(); }, llvm::PoisonValue::get(type_));
    return e_.choose(e_.CreateNot(is_inside), [&] { return retry_in_half_word(); }, old);
  }

  // Whether the word lies between the array's first element and the end of its last.
  Value* is_word_inside_array() const {
    const ArrayParts parts = array_parts(array_);
    const auto number = [&](Value* address) { return e_.CreatePtrToInt(address, e_.getInt64Ty()); };
    Value* first = e_.CreateAdd(number(e_.storages.at(parts.storage).base),
                                e_.getInt64(array_.info<ArrayInfo>().offset));
    Value* last = first;
    for (const auto& [extent, stride] : llvm::zip(parts.extents, parts.strides))
      last =
          e_.CreateAdd(last, e_.CreateMul(e_.CreateSub(e_.value(extent), e_.getInt64(1)), e_.value(stride)));
    Value* word = e_.CreateAnd(number(address_), -4);
    return e_.CreateAnd(e_.CreateICmpUGE(word, first),
                        e_.CreateICmpULE(e_.CreateAdd(word, e_.getInt64(4 - width_ / 8)), last));
  }

  Value* retry_in_half_word() const {
    llvm::Type* half = e_.getInt16Ty();
    Value* odd = width_ == 8 ? e_.CreateAnd(e_.CreatePtrToInt(address_, half), 1) : e_.getInt16(0);
    Value* shift = e_.CreateShl(odd, 3);
    Value* others = e_.CreateNot(e_.CreateShl(e_.getInt16((1 << width_) - 1), shift));
    const auto own = [&](Value* pair) { return e_.from_bits(e_.CreateLShr(pair, shift), type_); };
    const auto swap = [&](Value* pair, Value* address) {
      Value* kept = e_.CreateAnd(pair, others);
      return e_.swap_half_word(address, pair,
                               e_.CreateOr(kept, e_.CreateShl(e_.to_bits(updated(own(pair)), 16), shift)));
    };
    return own(retry(e_.CreateGEP(e_.getInt8Ty(), address_, e_.CreateNeg(odd)), half, swap));
  }

  Value* modify() const {
    const AtomicKind kind = info_.atomic;
    if (kind == AtomicKind::Take) return take();
    if (kind == AtomicKind::Cas)
      return e_.from_bits(compare_and_swap(address_, operands_.front(), operands_.back()), type_);
    if (kind == AtomicKind::Exchange) return e_.from_bits(rmw(Rmw::Xchg, bits(operands_.front())), type_);
    if (is_integer(element_)) {
      const Combination& combination = combination_of(kind);
      return rmw(is_signed_integer(element_) ? combination.on_signed : combination.on_unsigned,
                 operands_.front());
    }
    if (kind == AtomicKind::Add && width_ > 8) return rmw(Rmw::FAdd, operands_.front());
    const auto swap = [&](Value* old, Value* address) {
      return compare_and_swap(address, old, bits(updated(e_.from_bits(old, type_))));
    };
    return e_.from_bits(retry(address_, e_.getIntNTy(width_), swap), type_);
  }

  // A thread that takes the counter past its limit pulls it back before it takes again. So the excess is at
  // most one take, of 2^40 or less, for each resident thread, and the counter cannot wrap.
  Value* take() const {
    Value* limit = e_.getInt64(kCounterLimit);
    Value* old = rmw(Rmw::Add, operands_.front());
    e_.when(e_.CreateICmpUGT(old, limit), [&] { rmw(Rmw::UMin, limit); });
    return e_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, old, limit);
  }

  // Lets `swap` replace the integer that it is shown at that address, until nobody has come between. Gives
  // what the integer was.
  Value* retry(Value* address, llvm::Type* type, llvm::function_ref<Value*(Value*, Value*)> swap) const {
    Value* first = load(address, type, AtomicOrdering::Monotonic);
    llvm::BasicBlock* before = e_.GetInsertBlock();
    llvm::BasicBlock* attempt = e_.new_block();
    llvm::BasicBlock* after = e_.new_block();
    e_.CreateBr(attempt);
    e_.SetInsertPoint(attempt);
    llvm::PHINode* expected = e_.CreatePHI(type, 2);
    Value* seen = swap(expected, address);
    expected->addIncoming(first, before);
    expected->addIncoming(seen, e_.GetInsertBlock());
    e_.CreateCondBr(e_.CreateICmpEQ(seen, expected), after, attempt);
    e_.SetInsertPoint(after);
    return expected;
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
    if (kind == AtomicKind::Store || kind == AtomicKind::Exchange) return operands_.front();
    if (kind == AtomicKind::Cas)
      return e_.CreateSelect(e_.CreateICmpEQ(bits(old), bits(operands_.front())), operands_.back(), old);
    if (kind == AtomicKind::Take) {
      return e_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, e_.CreateAdd(old, operands_.front()),
                                      e_.getInt64(kCounterLimit));
    }
    return e_.to_memory(combine(e_, combination_of(kind).primitive, element_, e_.from_memory(old, element_),
                                e_.from_memory(operands_.front(), element_)));
  }

  Emitter& e_;
  const AccessInfo& info_;
  const Op& array_;
  Type element_ = array_.info<ArrayInfo>().element;
  llvm::Type* type_ = e_.memory_type_of(element_);
  unsigned width_ = 8 * size_of(element_);
  llvm::Align alignment_ = llvm::Align(size_of(element_));
  unsigned space_;
  llvm::SyncScope::ID scope_ = e_.scope_of(space_);
  Value* address_;
  llvm::ArrayRef<Value*> operands_;
};

}  // namespace

Value* emit_atomic(Emitter& e, const Op& op, Value* address, llvm::ArrayRef<Value*> operands) {
  return Atomic(e, op, address, operands).emit();
}

}  // namespace safecuda::codegen::emit
