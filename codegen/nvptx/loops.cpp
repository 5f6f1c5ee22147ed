// Loops. None is marked `mustprogress`: one with no effects may run for ever, and a proof may rely on that.
#include "codegen/analysis/integers.h"
#include "codegen/nvptx/emitter.h"
#include "codegen/nvptx/keep_endless_loops.h"

namespace safecuda::codegen::nvptx {
namespace {

void describe_loop(Emitter& e, llvm::Instruction* latch, const ir::LoopInfo& info, bool ends) {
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

class CountedLoop {
 public:
  CountedLoop(Emitter& e, ir::OpId id)
      : e_(e),
        id_(id),
        op_(e.kernel[id]),
        info_(op_.info<ir::LoopInfo>()),
        step_(e.kernel[op_.operands[2]]) {}

  void emit() {
    llvm::BasicBlock* before = e_.new_block();
    llvm::BasicBlock* body = e_.new_block();
    llvm::BasicBlock* after = e_.exits[id_] = e_.new_block();
    Value* start = e_.operand(op_, 0);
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
    emit_region(e_, op_.regions[0]);

    Value* next = advance(counter);
    counter->addIncoming(next, e_.GetInsertBlock());
    trip->addIncoming(e_.CreateAdd(trip, llvm::ConstantInt::get(wide_type(), 1)), e_.GetInsertBlock());
    Value* again = last_trip != nullptr ? e_.CreateICmpNE(trip, last_trip) : goes_on(counter, next);
    describe_loop(e_, e_.CreateCondBr(again, body, after), info_, has_positive_step());
    e_.SetInsertPoint(after);
  }

 private:
  std::optional<ir::Wide> constant_step() const { return integer_of(e_.kernel, op_.operands[2]); }

  bool has_positive_step() const { return codegen::has_positive_step(e_.kernel, op_); }

  // LLVM unrolls a loop that counts its trips. A division is too dear a price unless it may do so.
  bool counts_trips() const {
    if (!has_positive_step()) return false;
    if (constant_step() || info_.unroll) return true;
    bool may_unroll = true;
    ir::walk(e_.kernel, op_.regions[0], [&](ir::OpId id) {
      const ir::Op& op = e_.kernel[id];
      const ir::OpKind kind = op.kind;
      const bool stays_a_loop = is_loop(kind) && op.info<ir::LoopInfo>().unroll != 0;
      may_unroll &= !stays_a_loop && kind != ir::OpKind::Barrier && kind != ir::OpKind::Shuffle &&
                    kind != ir::OpKind::Vote && kind != ir::OpKind::Machine;
    });
    return may_unroll;
  }

  // It holds, as unsigned, the step and any distance between two counters.
  llvm::Type* wide_type() const {
    return e_.getIntNTy(8 * std::max({4, size_of(op_.type), size_of(step_.type)}));
  }
  Value* wide_step() const { return e_.extend(op_.operands[2], wide_type()); }

  Value* is_inside(Value* counter) const {
    using Compare = llvm::CmpInst;
    Compare::Predicate test = is_signed_integer(op_.type) ? Compare::ICMP_SLT : Compare::ICMP_ULT;
    if (info_.inclusive) test = Compare::getNonStrictPredicate(test);
    return e_.CreateICmp(info_.down ? Compare::getSwappedPredicate(test) : test, counter, e_.operand(op_, 1));
  }

  // How far a counter that is inside may still move.
  Value* room(Value* counter) const {
    Value* bound = e_.operand(op_, 1);
    Value* distance = info_.down ? e_.CreateSub(counter, bound) : e_.CreateSub(bound, counter);
    return e_.CreateSub(e_.CreateZExt(distance, wide_type()),
                        llvm::ConstantInt::get(wide_type(), info_.inclusive ? 0 : 1));
  }

  // With a positive step, a value that overflowed is never used.
  Value* advance(Value* counter) const {
    const ir::Wide most = constant_step().value_or(step_.range ? step_.range->high : max_of(step_.type));
    const bool fits = has_positive_step() && most <= max_of(op_.type);
    const bool is_signed = is_signed_integer(op_.type);
    Value* step = e_.extend(op_.operands[2], counter->getType());
    if (info_.down) return e_.CreateSub(counter, step, "", fits && !is_signed, fits && is_signed);
    return e_.CreateAdd(counter, step, "", fits && is_non_negative(e_.kernel, op_.operands[0]),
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
  ir::OpId id_;
  const ir::Op& op_;
  const ir::LoopInfo& info_;
  const ir::Op& step_;
};

}  // namespace

void emit_loop(Emitter& e, ir::OpId id) {
  const ir::Op& op = e.kernel[id];
  llvm::BasicBlock* body = e.new_block();
  llvm::BasicBlock* after = e.exits[id] = e.new_block();
  e.CreateBr(body);
  e.SetInsertPoint(body);
  emit_region(e, op.regions[0]);
  describe_loop(e, e.CreateBr(body), op.info<ir::LoopInfo>(), false);
  e.SetInsertPoint(after);
}

void emit_for(Emitter& e, ir::OpId id) { CountedLoop(e, id).emit(); }

}  // namespace safecuda::codegen::nvptx
