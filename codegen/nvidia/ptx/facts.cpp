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
  Value* has_elements() const { return e_.CreateICmpSGT(count(), e_.getInt32(0)); }
  Value* is_still_tested() const { return e_.CreateIsNeg(count()); }

  // Every thread of the grid gets the same.
  Value* load_verdict() {
    const auto load = [&] { return word_of_verdict(offsetof(Verdict, is_false)); };
    return verdict_ = e_.choose(e_.CreateIsNotNull(given_.verdict), load, e_.getInt64(0));
  }

  // Whether this thread's share of the block's elements holds a witness. Every block tests them all.
  Value* search() {
    if (fact_.kind == FactKind::Distinct) return e_.getFalse();
    const auto search_all = [&] {
      Value* found = e_.new_slot(e_.getInt1Ty());
      e_.CreateStore(e_.getFalse(), found);
      const Note note = [&](Value* is_found) {
        e_.CreateStore(e_.CreateOr(e_.CreateLoad(e_.getInt1Ty(), found), is_found), found);
      };
      search_sectors(note);
      search_pieces(note);
      search_ends(note);
      return e_.CreateLoad(e_.getInt1Ty(), found);
    };
    return e_.choose(has_elements(), search_all, e_.getFalse());
  }

  // Sets the flag in that slot if this thread fills in the record.
  void report(Value* has_recorded) {
    e_.when(e_.CreateAnd(e_.CreateIsNotNull(verdict_), e_.CreateIsNull(thread_id(e_))), [&] {
      Values witness;
      for (size_t i = 0; i < Witness().size(); i++)
        witness.push_back(word_of_verdict(offsetof(Verdict, witness) + i * sizeof(Bits)));
      record(witness, has_recorded);
    });
    if (fact_.kind == FactKind::Distinct) return;
    for_each_trip(e_.CreateSelect(has_elements(), count(), e_.getInt32(0)), 1, [&](Value* place) {
      e_.when(is_witness(place), [&] {
        Values witness = {e_.CreateZExt(up_to_the_last(place), e_.getInt64Ty())};
        witness.push_back(widened(element(place)));
        witness.push_back(widened(element(after(place))));
        record(witness, has_recorded);
      });
    });
  }

 private:
  using Note = std::function<void(Value*)>;

  // One element of each sector. This brings them all into the cache at once, where pieces would take more
  // registers than the kernel may want.
  void search_sectors(const Note& note) const {
    constexpr int kSectorBytes = 32;
    constexpr int kSectorsInATrip = 8;
    const int step = kSectorBytes / size_of(type_);
    Value* sectors = e_.CreateUDiv(e_.CreateNUWAdd(count(), e_.getInt32(step - 1)), e_.getInt32(step));
    for_each_trip(sectors, kSectorsInATrip,
                  [&](Value* sector) { note(is_witness(e_.CreateNUWMul(sector, e_.getInt32(step)))); });
  }

  // Those that are aligned, and whole.
  void search_pieces(const Note& note) const {
    const int width = elements_in_a_piece(type_);
    const llvm::Align alignment(static_cast<uint64_t>(width) * size_of(type_));
    Value* start = e_.CreatePtrToInt(address_of(e_.getInt32(0)), e_.getInt32Ty());
    Value* head =
        e_.CreateUDiv(e_.CreateAnd(e_.CreateNeg(start), alignment.value() - 1), e_.getInt32(size_of(type_)));
    Value* pieces =
        e_.CreateUDiv(e_.CreateBinaryIntrinsic(llvm::Intrinsic::usub_sat, count(), head), e_.getInt32(width));
    for_each_trip(pieces, kPiecesInATrip, [&](Value* piece) {
      Value* first = e_.CreateNUWAdd(head, e_.CreateNUWMul(under(piece, pieces), e_.getInt32(width)));
      Value* loaded = e_.CreateAlignedLoad(llvm::FixedVectorType::get(e_.type_of(type_), width),
                                           address_of(first), alignment);
      Values run;
      for (int i = 0; i < width; i++) run.push_back(e_.CreateExtractElement(loaded, i));
      note(holds_witness(run, first));
    });
  }

  // What lies before the first piece, and after the last.
  void search_ends(const Note& note) const {
    for (int first = 0; first < elements_in_a_piece(type_); first += e_.kernel.plan.threads) {
      Value* place = up_to_the_last(e_.CreateNUWAdd(thread_id(e_), e_.getInt32(first)));
      note(is_witness(place));
      note(is_witness(e_.CreateSub(e_.CreateSub(count(), e_.getInt32(1)), place)));
    }
  }

  // The launcher asks for a few elements for each thread at most.
  Value* count() const { return e_.CreateTrunc(given_.count, e_.getInt32Ty()); }
  Value* after(Value* place) const { return e_.CreateNUWAdd(place, e_.getInt32(1)); }
  Value* widened(Value* x) const { return e_.CreateIntCast(x, e_.getInt64Ty(), is_signed_integer(type_)); }

  Value* word_of_verdict(size_t offset) const {
    return e_.CreateLoad(e_.getInt64Ty(), e_.CreateConstGEP1_64(e_.getInt8Ty(), given_.verdict, offset));
  }

  // Taking the last one again changes no verdict, and spares each load a branch.
  Value* under(Value* number, Value* end) const {
    return e_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, number, e_.CreateSub(end, e_.getInt32(1)));
  }
  Value* up_to_the_last(Value* place) const { return under(place, count()); }

  Value* address_of(Value* place) const {
    return e_.CreateGEP(e_.type_of(type_), e_.parameters[fact_.parameter].front(),
                        e_.CreateZExt(place, e_.getInt64Ty()));
  }

  Value* element(Value* place) const {
    return e_.CreateLoad(e_.type_of(type_), address_of(up_to_the_last(place)));
  }

  Value* is_witness(Value* place) const { return holds_witness({element(place)}, place); }

  // The elements are adjacent, from `first` on.
  Value* holds_witness(Values run, Value* first) const {
    if (fact_.kind == FactKind::Ascending) {
      const bool is_signed = is_signed_integer(type_);
      run.push_back(element(e_.CreateNUWAdd(first, e_.getInt32(run.size()))));
      Value* falls = e_.getFalse();
      for (size_t i = 1; i < run.size(); i++) {
        falls = e_.CreateOr(
            falls, is_signed ? e_.CreateICmpSGT(run[i - 1], run[i]) : e_.CreateICmpUGT(run[i - 1], run[i]));
      }
      return falls;
    }
    // The bounds are brought into the elements' type, where one comparison tests both.
    Value* least = e_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, given_.low, e_.getInt64(min_of(type_)));
    Value* most = e_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, e_.CreateSub(given_.high, e_.getInt64(1)),
                                           e_.getInt64(std::min(max_of(type_), max_of(Type::I64))));
    Value* is_empty = e_.CreateOr(e_.CreateICmpSLE(given_.high, least), e_.CreateICmpSLT(most, least));
    llvm::Type* type = e_.type_of(type_);
    Value* farthest = llvm::ConstantInt::get(type, 0);
    for (Value* x : run) {
      Value* distance = e_.CreateSub(x, e_.CreateTrunc(least, type));
      farthest = e_.CreateBinaryIntrinsic(llvm::Intrinsic::umax, farthest, distance);
    }
    return e_.CreateOr(is_empty, e_.CreateICmpUGT(farthest, e_.CreateTrunc(e_.CreateSub(most, least), type)));
  }

  // Deals out the numbers under `end`, and some more, since all the block's threads make the same trips.
  void for_each_trip(Value* end, int in_a_trip, const std::function<void(Value*)>& body) const {
    const int threads = e_.kernel.plan.threads;
    llvm::BasicBlock* before = e_.GetInsertBlock();
    llvm::BasicBlock* trip = e_.new_block();
    llvm::BasicBlock* done = e_.new_block();
    e_.CreateCondBr(e_.CreateIsNotNull(end), trip, done);
    e_.SetInsertPoint(trip);
    llvm::PHINode* start = e_.CreatePHI(e_.getInt32Ty(), 2);
    start->addIncoming(e_.getInt32(0), before);
    Value* first = e_.CreateNUWAdd(start, thread_id(e_));
    for (int k = 0; k < in_a_trip; k++) body(e_.CreateNUWAdd(first, e_.getInt32(k * threads)));
    Value* next = e_.CreateNUWAdd(start, e_.getInt32(in_a_trip * threads));
    start->addIncoming(next, e_.GetInsertBlock());
    describe_short_loop(e_.CreateCondBr(e_.CreateICmpULT(next, end), trip, done));
    e_.SetInsertPoint(done);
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

  void record(Values witness, Value* has_recorded) const {
    if (fact_.kind == FactKind::Within) witness = {witness[0], witness[1], given_.low, given_.high};
    Value* is_first = record_failure(e_, e_.getInt32(kFirstFactFailure + index_), e_.getInt32(0), witness);
    e_.CreateStore(e_.CreateOr(is_first, e_.CreateLoad(e_.getInt1Ty(), has_recorded)), has_recorded);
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
    Value* has_recorded = e.new_slot(e.getInt1Ty());
    e.CreateStore(e.getFalse(), has_recorded);
    for (FactTest& test : tests) test.report(has_recorded);
    hold_failed_launch(e, e.CreateLoad(e.getInt1Ty(), has_recorded));
  });
  e.CreateRetVoid();
  e.SetInsertPoint(e.new_block());
}

}  // namespace

// Nothing writes the arrays during the launch, so all blocks decide alike, and none is left at a barrier.
void obey_facts(PtxEmitter& e) {
  if (e.facts.empty()) return;
  std::vector<FactTest> tests;
  for (size_t i = 0; i < e.facts.size(); i++) tests.emplace_back(e, i);
  const auto any = [&](const auto& ask) {
    Value* answer = e.getFalse();
    for (FactTest& test : tests) answer = e.CreateOr(answer, std::invoke(ask, test));
    return answer;
  };
  e.when(any(&FactTest::is_open), [&] {
    if (e.target.can_start_early()) {
      // A kernel with a wait of its own starts early after any kernel, which may be writing the arrays.
      e.when(e.launch_wait ? e.getTrue() : any(&FactTest::is_still_tested),
             [&] { create_ptx(e, AsmEffect::Collective, e.getVoidTy(), "griddepcontrol.wait;"); });
    }
    Value* is_refuted = any([&](FactTest& test) { return e.CreateIsNotNull(test.load_verdict()); });
    const auto search = [&] { return any_in_block(e, any(&FactTest::search)); };
    Value* found = e.choose(any(&FactTest::has_elements), search, e.getFalse());
    e.when(
        e.CreateOr(is_refuted, found), [&] { fail_launch(e, tests); },
        llvm::MDBuilder(e.getContext()).createUnlikelyBranchWeights());
  });
}

}  // namespace safecuda::codegen::emit
