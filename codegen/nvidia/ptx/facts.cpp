// A kernel's start, where every thread leaves if a fact of the plan is false. See ir/launch/facts.h.
#include "ir/launch/facts.h"

#include <llvm/IR/MDBuilder.h>

#include "codegen/nvidia/ptx/ptx_emitter.h"
#include "ir/nvidia/abi.h"

namespace safecuda::codegen::emit {
namespace {

// One fact, in one thread.
class FactTest {
 public:
  FactTest(PtxEmitter& e, size_t index)
      : e_(e),
        index_(index),
        fact_(e.kernel.plan.facts[index]),
        given_(e.facts[index]),
        type_(e.kernel.plan.parameters[fact_.parameter].fields[0].type) {}

  Value* is_open() const { return e_.CreateOr(e_.CreateIsNotNull(given_.verdict), has_elements()); }

  // Every thread of the grid gets the same.
  Value* load_verdict() {
    const auto load = [&] { return word_of_verdict(offsetof(Verdict, is_false)); };
    return verdict_ = e_.choose(e_.CreateIsNotNull(given_.verdict), load, e_.getInt64(0));
  }

  // Whether this thread's share of the block's elements holds a witness. Every block tests them all.
  Value* search() {
    if (fact_.kind == FactKind::Distinct) return e_.getFalse();
    Value* found = e_.new_slot(e_.getInt1Ty());
    e_.CreateStore(e_.getFalse(), found);
    const int threads = e_.kernel.plan.threads;
    for_each_trip(threads * kFactElementsInFlight, [&](Value* first) {
      Value* any = e_.CreateLoad(e_.getInt1Ty(), found);
      for (int k = 0; k < kFactElementsInFlight; k++)
        any = e_.CreateOr(any, is_witness(e_.CreateNUWAdd(first, e_.getInt32(k * threads))));
      e_.CreateStore(any, found);
    });
    return e_.CreateLoad(e_.getInt1Ty(), found);
  }

  void report() {
    e_.when(e_.CreateAnd(e_.CreateIsNotNull(verdict_), e_.CreateIsNull(thread_id(e_))), [&] {
      Values witness;
      for (size_t i = 0; i < Witness().size(); i++)
        witness.push_back(word_of_verdict(offsetof(Verdict, witness) + i * sizeof(Bits)));
      record(witness);
    });
    if (fact_.kind == FactKind::Distinct) return;
    for_each_trip(e_.kernel.plan.threads, [&](Value* place) {
      e_.when(is_witness(place), [&] {
        Values witness = {e_.CreateZExt(up_to_the_last(place), e_.getInt64Ty())};
        witness.push_back(widened(element(place)));
        witness.push_back(widened(element(after(place))));
        record(witness);
      });
    });
  }

 private:
  Value* has_elements() const { return e_.CreateIsNotNull(count()); }
  // The launcher asks for a few elements for each thread at most.
  Value* count() const { return e_.CreateTrunc(given_.count, e_.getInt32Ty()); }
  Value* after(Value* place) const { return e_.CreateNUWAdd(place, e_.getInt32(1)); }
  Value* widened(Value* x) const { return e_.CreateIntCast(x, e_.getInt64Ty(), is_signed_integer(type_)); }

  Value* word_of_verdict(size_t offset) const {
    return e_.CreateLoad(e_.getInt64Ty(), e_.CreateConstGEP1_64(e_.getInt8Ty(), given_.verdict, offset));
  }

  // Taking the last element again changes no verdict, and spares each load a branch.
  Value* up_to_the_last(Value* place) const {
    return e_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, place, e_.CreateSub(count(), e_.getInt32(1)));
  }

  Value* element(Value* place) const {
    Value* index = e_.CreateZExt(up_to_the_last(place), e_.getInt64Ty());
    llvm::Type* type = e_.type_of(type_);
    return e_.CreateLoad(type, e_.CreateGEP(type, e_.parameters[fact_.parameter].front(), index));
  }

  Value* is_witness(Value* place) const {
    Value* x = element(place);
    if (fact_.kind == FactKind::Ascending) {
      Value* next = element(after(place));
      return is_signed_integer(type_) ? e_.CreateICmpSGT(x, next) : e_.CreateICmpUGT(x, next);
    }
    Value* is_low = e_.CreateICmpSLT(widened(x), given_.low);
    Value* is_outside = e_.CreateOr(is_low, e_.CreateICmpSGE(widened(x), given_.high));
    return type_ == Type::U64 ? e_.CreateOr(is_outside, e_.CreateIsNeg(x)) : is_outside;
  }

  // All the block's threads make the same trips. `body` gets the first place of this thread's in each.
  void for_each_trip(int step, const std::function<void(Value*)>& body) const {
    llvm::BasicBlock* before = e_.GetInsertBlock();
    llvm::BasicBlock* trip = e_.new_block();
    llvm::BasicBlock* end = e_.new_block();
    e_.CreateCondBr(has_elements(), trip, end);
    e_.SetInsertPoint(trip);
    llvm::PHINode* start = e_.CreatePHI(e_.getInt32Ty(), 2);
    start->addIncoming(e_.getInt32(0), before);
    body(e_.CreateNUWAdd(start, thread_id(e_)));
    Value* next = e_.CreateNUWAdd(start, e_.getInt32(step));
    start->addIncoming(next, e_.GetInsertBlock());
    describe_short_loop(e_.CreateCondBr(e_.CreateICmpULT(next, count()), trip, end));
    e_.SetInsertPoint(end);
  }

  // Unrolling it would only cost the whole kernel registers.
  void describe_short_loop(llvm::Instruction* latch) const {
    llvm::LLVMContext& context = e_.getContext();
    const auto hint = [&](llvm::StringRef name) {
      return llvm::MDNode::get(context, llvm::MDString::get(context, name));
    };
    llvm::MDNode* loop =
        llvm::MDNode::getDistinct(context, {nullptr, hint(kLoopEnds), hint("llvm.loop.unroll.disable")});
    loop->replaceOperandWith(0, loop);
    latch->setMetadata(llvm::LLVMContext::MD_loop, loop);
  }

  void record(Values witness) const {
    if (fact_.kind == FactKind::Within) witness = {witness[0], witness[1], given_.low, given_.high};
    record_failure(e_, kFirstFactFailure + static_cast<uint32_t>(index_), e_.getInt32(0), witness);
  }

  PtxEmitter& e_;
  size_t index_;
  const ArrayFact& fact_;
  const FactParameters& given_;
  Type type_;
  Value* verdict_ = nullptr;
};

Value* any_in_block(PtxEmitter& e, Value* condition) {
  return create_ptx(e, AsmEffect::Collective, e.getInt1Ty(), "bar.red.or.pred $0, 0, $1;", {condition});
}

Value* is_first_block(PtxEmitter& e) {
  Value* bits = e.getInt32(0);
  for (const char* axis : {"x", "y", "z"})
    bits = e.CreateOr(bits, e.call(llvm::Twine("llvm.nvvm.read.ptx.sreg.ctaid.") + axis, e.getInt32Ty(), {}));
  return e.CreateIsNull(bits);
}

// The record is in the host's memory, which is too slow for a whole grid to look at.
void fail_launch(PtxEmitter& e, std::vector<FactTest>& tests) {
  e.when(is_first_block(e), [&] {
    for (FactTest& test : tests) test.report();
    hold_failed_launch(e);
  });
  e.has_recorded = nullptr;
  e.CreateRetVoid();
  e.SetInsertPoint(e.new_block());
}

}  // namespace

// Nothing writes the arrays during the launch, so all blocks decide alike, and none is left at a barrier.
void obey_facts(PtxEmitter& e) {
  if (e.facts.empty()) return;
  std::vector<FactTest> tests;
  Value* any_is_open = e.getFalse();
  for (size_t i = 0; i < e.facts.size(); i++)
    any_is_open = e.CreateOr(any_is_open, tests.emplace_back(e, i).is_open());
  e.when(any_is_open, [&] {
    if (e.target.can_start_early())
      create_ptx(e, AsmEffect::Collective, e.getVoidTy(), "griddepcontrol.wait;");
    Value* verdicts = e.getInt64(0);
    for (FactTest& test : tests) verdicts = e.CreateOr(verdicts, test.load_verdict());
    Value* found = e.getFalse();
    for (FactTest& test : tests) found = e.CreateOr(found, test.search());
    found = e.CreateOr(found, e.CreateIsNotNull(verdicts));
    e.when(
        any_in_block(e, found), [&] { fail_launch(e, tests); },
        llvm::MDBuilder(e.getContext()).createUnlikelyBranchWeights());
  });
}

}  // namespace safecuda::codegen::emit
