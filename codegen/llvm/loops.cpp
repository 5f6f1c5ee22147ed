// Loops. None is marked `mustprogress`: one with no effects may run for ever, and a proof may rely on that.
#include "codegen/analysis/integers.h"
#include "codegen/analysis/uses.h"
#include "codegen/llvm/emitter.h"

namespace safecuda::codegen::emit {
namespace {

void describe_loop(Emitter& e, llvm::Instruction* latch, const LoopInfo& info, bool ends) {
  llvm::LLVMContext& context = e.getContext();
  llvm::SmallVector<llvm::Metadata*> hints = {nullptr};
  const auto name = [&](llvm::StringRef text) { return llvm::MDString::get(context, text); };
  const auto hint = [&](llvm::ArrayRef<llvm::Metadata*> parts) {
    hints.push_back(llvm::MDNode::get(context, parts));
  };
  if (ends) hint({name(kLoopEnds)});
  if (info.unroll == 0) hint({name("llvm.loop.unroll.enable")});
  if (info.unroll == 1) hint({name("llvm.loop.unroll.disable")});
  if (info.unroll > 1)
    hint({name("llvm.loop.unroll.count"), llvm::ValueAsMetadata::get(e.getInt32(*info.unroll))});
  llvm::MDNode* loop = llvm::MDNode::getDistinct(context, hints);
  loop->replaceOperandWith(0, loop);
  latch->setMetadata(llvm::LLVMContext::MD_loop, loop);
}

class ForEmitter {
 public:
  ForEmitter(Emitter& e, OpId id)
      : e_(e), id_(id), op_(e.kernel[id]), rule_(op_), step_(e.kernel[rule_.step]) {}

  void emit() {
    llvm::BasicBlock* before = e_.new_block();
    llvm::BasicBlock* body = e_.new_block();
    llvm::BasicBlock* after = e_.exits[id_] = e_.new_block();
    Value* start = e_.value(rule_.start);
    e_.CreateCondBr(is_inside(start), before, after);

    e_.SetInsertPoint(before);
    Value* last_trip = counts_trips() ? e_.CreateUDiv(room(start), wide_step()) : nullptr;
    e_.CreateBr(body);

    e_.SetInsertPoint(body);
    llvm::PHINode* counter = e_.CreatePHI(start->getType(), 2);
    counter->addIncoming(start, before);
    llvm::PHINode* trip = e_.CreatePHI(wide_type(), 2);
    trip->addIncoming(llvm::ConstantInt::get(wide_type(), 0), before);
    e_.value(id_) = counter;
    emit_region(e_, op_.body());

    Value* next = advance(counter);
    counter->addIncoming(next, e_.GetInsertBlock());
    trip->addIncoming(e_.CreateAdd(trip, llvm::ConstantInt::get(wide_type(), 1)), e_.GetInsertBlock());
    Value* again = last_trip != nullptr ? e_.CreateICmpNE(trip, last_trip) : goes_on(counter, next);
    describe_loop(e_, e_.CreateCondBr(again, body, after), op_.info<LoopInfo>(), has_positive_step());
    e_.SetInsertPoint(after);
  }

 private:
  std::optional<Wide> constant_step() const { return constant_integer(e_.kernel, rule_.step); }

  bool has_positive_step() const { return codegen::has_positive_step(e_.kernel, op_); }

  // LLVM unrolls a loop that counts its trips. A division is too dear a price unless it may do so.
  bool counts_trips() const {
    if (!has_positive_step()) return false;
    if (constant_step() || op_.info<LoopInfo>().unroll) return true;
    return !contains(e_.kernel, op_.body(), [&](OpId id) {
      const Op& op = e_.kernel[id];
      const bool stays_a_loop = is_loop(op.kind) && op.info<LoopInfo>().unroll != 0;
      return stays_a_loop || is_of(op.kind, OpClass::Exchange, OpClass::Machine) || is_meeting(op);
    });
  }

  // It holds, as unsigned, the step and any distance between two counters.
  llvm::Type* wide_type() const {
    return e_.getIntNTy(8 * std::max({4, size_of(op_.type), size_of(step_.type)}));
  }
  Value* wide_step() const { return e_.extend(rule_.step, wide_type()); }

  Value* is_inside(Value* counter) const {
    using Compare = llvm::CmpInst;
    Compare::Predicate test = is_signed_integer(op_.type) ? Compare::ICMP_SLT : Compare::ICMP_ULT;
    if (rule_.test() == OpKind::Le) test = Compare::getNonStrictPredicate(test);
    // The counter stays on the left, so the test turns round where the rule's order does.
    const Compare::Predicate turned = rule_.in_order(test, Compare::getSwappedPredicate(test)).first;
    return e_.CreateICmp(turned, counter, e_.value(rule_.bound));
  }

  // How far a counter that is inside may still move.
  Value* room(Value* counter) const {
    const auto [low, high] = rule_.in_order(counter, e_.value(rule_.bound));
    Value* distance = e_.CreateZExt(e_.CreateSub(high, low), wide_type());
    return e_.CreateSub(distance, llvm::ConstantInt::get(wide_type(), -rule_.slack()));
  }

  // With a positive step, a value that overflowed is never used.
  Value* advance(Value* counter) const {
    const Wide most = constant_step().value_or(step_.range ? step_.range->high : max_of(step_.type));
    const bool fits = has_positive_step() && most <= max_of(op_.type);
    const bool is_signed = is_signed_integer(op_.type);
    Value* step = e_.extend(rule_.step, counter->getType());
    if (rule_.advance() == OpKind::Sub)
      return e_.CreateSub(counter, step, "", fits && !is_signed, fits && is_signed);
    return e_.CreateAdd(counter, step, "", fits && is_non_negative(e_.kernel, rule_.start),
                        fits && is_signed);
  }

  Value* goes_on(Value* counter, Value* next) const {
    Value* has_room = e_.CreateICmpULE(wide_step(), room(counter));
    if (has_positive_step()) return has_room;
    Value* zero = llvm::ConstantInt::get(wide_type(), 0);
    Value* step = wide_step();
    Value* is_positive =
        is_signed_integer(step_.type) ? e_.CreateICmpSGT(step, zero) : e_.CreateICmpNE(step, zero);
    return e_.CreateSelect(is_positive, has_room, is_inside(next));
  }

  Emitter& e_;
  OpId id_;
  const Op& op_;
  CountedLoop rule_;
  const Op& step_;
};

}  // namespace

void emit_loop(Emitter& e, OpId id) {
  const Op& op = e.kernel[id];
  llvm::BasicBlock* body = e.new_block();
  llvm::BasicBlock* after = e.exits[id] = e.new_block();
  e.CreateBr(body);
  e.SetInsertPoint(body);
  emit_region(e, op.body());
  describe_loop(e, e.CreateBr(body), op.info<LoopInfo>(), false);
  e.SetInsertPoint(after);
}

void emit_for(Emitter& e, OpId id) { ForEmitter(e, id).emit(); }

}  // namespace safecuda::codegen::emit
