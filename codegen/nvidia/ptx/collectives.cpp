// Barriers, shuffles and votes.
#include <fmt/format.h>

#include "base/error.h"
#include "codegen/analysis/integers.h"
#include "codegen/nvidia/instructions.h"
#include "codegen/nvidia/ptx/ptx_emitter.h"

namespace safecuda::codegen::emit {
namespace {

// An id in a register makes a block reserve all 16 named barriers, so up to this many are spelled out.
constexpr int kMaxSpelledBarriers = 4;

void collective(PtxEmitter& e, const std::string& text, llvm::ArrayRef<Value*> operands = {}) {
  create_ptx(e, AsmEffect::Collective, e.getVoidTy(), text, operands);
}

Value* lane_of(PtxEmitter& e) { return e.CreateAnd(thread_id(e), kWarpSize - 1); }

// The lanes below `count`, which may be outside 0 to 32.
Value* lanes_below(PtxEmitter& e, Value* count) {
  Value* clamped = e.CreateBinaryIntrinsic(
      llvm::Intrinsic::smin, e.CreateBinaryIntrinsic(llvm::Intrinsic::smax, count, e.getInt32(0)),
      e.getInt32(kWarpSize));
  return e.CreateNot(e.to_bits(e.CreateShl(e.getInt64(-1), e.to_bits(clamped, 64)), 32));
}

Value* lanes_of_group(PtxEmitter& e, int threads) {
  Value* start = e.CreateSub(e.group.first, e.CreateAnd(thread_id(e), -kWarpSize));
  return e.CreateXor(lanes_below(e, start), lanes_below(e, e.CreateAdd(start, e.getInt32(threads))));
}

void block_barrier(PtxEmitter& e) { collective(e, "bar.sync 0;"); }

void named_barrier(PtxEmitter& e, const BarrierChoice& choice) {
  if (choice.groups == 1) return collective(e, fmt::format("bar.sync {}, {};", choice.slot, choice.threads));
  Value* id = e.CreateAdd(e.group.ordinal, e.getInt32(choice.slot));
  if (choice.groups > kMaxSpelledBarriers)
    return collective(e, fmt::format("bar.sync $0, {};", choice.threads), {id});
  std::string text = "{ .reg .pred mine;";
  for (int slot = choice.slot; slot < choice.slot + choice.groups; slot++)
    text += fmt::format(" setp.eq.u32 mine, $0, {0}; @mine bar.sync {0}, {1};", slot, choice.threads);
  collective(e, text + " }", {id});
}

Value* memory_barrier_address(PtxEmitter& e, const BarrierChoice& choice, Value* ordinal) {
  Value* offset = e.CreateMul(e.CreateAdd(ordinal, e.getInt32(choice.slot)), e.getInt32(kMbarrierBytes));
  return e.CreatePtrToInt(e.shared_address(e.CreateAdd(offset, e.getInt32(e.barriers.memory_offset))),
                          e.getInt32Ty());
}

void memory_barrier(PtxEmitter& e, const BarrierChoice& choice) {
  const std::string text = fmt::format(
      "{{ .reg .b64 phase; .reg .pred done; mbarrier.arrive.shared.b64 phase, [$0]; "
      "WAIT: mbarrier.{}_wait.shared.b64 done, [$0], phase; @!done bra WAIT; }}",
      has_try_wait(e.target) ? "try" : "test");
  collective(e, text, {memory_barrier_address(e, choice, e.group.ordinal)});
}

// The counter only grows. The nth barrier is over when it reaches n times the number of blocks.
void grid_barrier(PtxEmitter& e) {
  block_barrier(e);
  e.when(e.CreateIsNull(thread_id(e)), [&] {
    Value* blocks = e.to_bits(block_count(e), 64);
    Value* before = create_ptx(e, AsmEffect::Collective, e.getInt64Ty(),
                               "atom.release.gpu.global.add.u64 $0, [$1], 1;", {e.state});
    Value* goal = e.CreateAdd(e.CreateSub(before, e.CreateURem(before, blocks)), blocks);
    collective(e,
               "{ .reg .b64 seen; .reg .pred early; WAIT: ld.acquire.gpu.global.u64 seen, [$0]; "
               "setp.lt.u64 early, seen, $1; @early bra WAIT; }",
               {e.state, goal});
  });
  block_barrier(e);
}

// The aligned warp, whole or short, that performs a shuffle or a vote.
struct Warp {
  Value* width;
  Value* first;  // A lane of the hardware's warp.
  Value* mask;
};

Warp warp_of(PtxEmitter& e, Value* width) {
  Value* first = e.CreateAnd(lane_of(e), e.CreateNeg(width));
  return {width, first, e.CreateShl(lanes_below(e, width), first)};
}

// The hardware reads five bits of the distance, and knows only distances that are not negative.
std::pair<const char*, Value*> shuffle_mode(PtxEmitter& e, const Op& op, const Warp& warp) {
  const auto kind = op.info<ShuffleKind>();
  Value* distance = e.value(shuffle_parts(op).lane);
  Value* lane = e.CreateSub(lane_of(e), warp.first);
  const auto inside_or = [&](Value* wanted, Value* own) {
    return e.CreateSelect(e.CreateICmpULT(wanted, warp.width), wanted, own);
  };
  if (kind == ShuffleKind::Index) return {"idx", inside_or(distance, lane)};
  if (kind == ShuffleKind::Xor) return {"bfly", inside_or(distance, e.getInt32(0))};
  const bool is_up = kind == ShuffleKind::Up;
  if (is_non_negative(e.kernel, shuffle_parts(op).lane))
    return {is_up ? "up" : "down", inside_or(distance, e.getInt32(0))};
  return {"idx", inside_or(is_up ? e.CreateSub(lane, distance) : e.CreateAdd(lane, distance), lane)};
}

Value* shuffle(PtxEmitter& e, const Warp& warp, std::string_view mode, Value* value, Value* lane) {
  // Bits 8 to 12 are the lane bits that name the short warp, and bits 0 to 4 the limit within it.
  Value* limits = e.CreateOr(e.CreateShl(e.CreateSub(e.getInt32(kWarpSize), warp.width), 8),
                             mode == "up" ? 0 : kWarpSize - 1);
  const std::string name = fmt::format("llvm.nvvm.shfl.sync.{}.i32", mode);
  Value* bits = e.to_bits(value, 64);
  Value* result = e.getInt64(0);
  for (unsigned shift = 0; shift < value->getType()->getScalarSizeInBits(); shift += 32) {
    Value* word =
        e.call(name, e.getInt32Ty(), {warp.mask, e.to_bits(e.CreateLShr(bits, shift), 32), lane, limits});
    result = e.CreateOr(result, e.CreateShl(e.to_bits(word, 64), shift));
  }
  return e.from_bits(result, value->getType());
}

Value* whole_warp_vote(PtxEmitter& e, VoteKind kind, Value* value) {
  Value* mask = e.getInt32(-1);
  const unsigned bits = std::max(32U, value->getType()->getScalarSizeInBits());
  switch (kind) {
    case VoteKind::All: return e.call("llvm.nvvm.vote.all.sync", e.getInt1Ty(), {mask, value});
    case VoteKind::Any: return e.call("llvm.nvvm.vote.any.sync", e.getInt1Ty(), {mask, value});
    case VoteKind::Ballot: return e.call("llvm.nvvm.vote.ballot.sync", e.getInt32Ty(), {mask, value});
    case VoteKind::MatchAny: break;
  }
  return e.call("llvm.nvvm.match.any.sync.i" + llvm::Twine(bits), e.getInt32Ty(),
                {mask, e.to_bits(value, bits)});
}

// For `vote` and `match` under masks that differ, a GPU splits the warp and runs each part alone. Where
// ptxas 13.0 finds the result unused, it keeps the split and drops the rejoining, and the next barrier then
// counts each part as a whole warp. Shuffles split nothing.
Value* short_warp_vote(PtxEmitter& e, VoteKind kind, Value* value, const Warp& warp, int most_lanes) {
  Value* last = e.CreateSub(warp.width, e.getInt32(1));
  Value* lane = e.CreateAnd(lane_of(e), last);
  const auto from_across = [&](Value* own, int distance) {
    return shuffle(e, warp, "bfly", own, e.CreateAnd(last, distance));
  };
  if (kind == VoteKind::MatchAny) {
    Value* own = e.to_bits(value, std::max(32U, value->getType()->getScalarSizeInBits()));
    Value* lanes = e.CreateShl(e.getInt32(1), lane);
    for (int distance = 1; distance < most_lanes; distance++) {
      Value* agrees = e.to_bits(e.CreateICmpEQ(from_across(own, distance), own), 32);
      lanes = e.CreateOr(lanes, e.CreateShl(agrees, e.CreateXor(lane, e.CreateAnd(last, distance))));
    }
    return lanes;
  }
  Value* lanes = e.CreateShl(e.to_bits(value, 32), lane);
  for (int distance = 1; distance < most_lanes; distance *= 2)
    lanes = e.CreateOr(lanes, from_across(lanes, distance));
  if (kind == VoteKind::Ballot) return lanes;
  return kind == VoteKind::Any ? e.CreateIsNotNull(lanes) : e.CreateICmpEQ(lanes, lanes_below(e, warp.width));
}

// A barrier that also gives whether any of its threads has the flag. `text` runs it on the predicate `flag`.
Value* reducing_barrier(PtxEmitter& e, const std::string& text, Value* flag, Value* id) {
  const std::string whole =
      fmt::format("{{ .reg .pred flag, mine; setp.ne.u32 flag, $1, 0; {} selp.u32 $0, 1, 0, flag; }}", text);
  return e.CreateIsNotNull(
      create_ptx(e, AsmEffect::Collective, e.getInt32Ty(), whole, {e.to_bits(flag, 32), id}));
}

Value* reducing_named_barrier(PtxEmitter& e, const BarrierChoice& choice, Value* flag) {
  const auto on = [&](const auto& id) {
    return fmt::format("bar.red.or.pred flag, {}, {}, flag;", id, choice.threads);
  };
  std::string text = choice.groups == 1                    ? on(choice.slot)
                     : choice.groups > kMaxSpelledBarriers ? on("$2")
                                                           : "";
  if (text.empty()) {
    for (int slot = choice.slot; slot < choice.slot + choice.groups; slot++)
      text += fmt::format("setp.eq.u32 mine, $2, {}; @mine {} ", slot, on(slot));
  }
  return reducing_barrier(e, text, flag, e.CreateAdd(e.group.ordinal, e.getInt32(choice.slot)));
}

// The group's next arrival begins with a barrier, so all have read the word before it is written again.
Value* share_through_memory(PtxEmitter& e, const BarrierChoice& choice, Value* flag) {
  Value* word = memory_barrier_address(e, {.slot = choice.results}, e.group.ordinal);
  e.when(e.CreateICmpEQ(thread_id(e), e.group.first), [&] {
    create_ptx(e, AsmEffect::Ordered, e.getVoidTy(), "st.shared.u32 [$0], $1;", {word, e.to_bits(flag, 32)});
  });
  memory_barrier(e, choice);
  return e.CreateIsNotNull(
      create_ptx(e, AsmEffect::Ordered, e.getInt32Ty(), "ld.shared.u32 $0, [$1];", {word}));
}

}  // namespace

Value* share_at_barrier(PtxEmitter& e, OpId arrival, Value* flag) {
  const BarrierChoice& choice = e.barriers.choices.at(arrival);
  switch (choice.mechanism) {
    case BarrierMechanism::Nothing: return flag;
    case BarrierMechanism::WholeWarp:
    case BarrierMechanism::WarpMask: {
      // A shuffle orders no memory.
      e.emit_barrier(arrival);
      Value* lanes = choice.threads == kWarpSize ? e.getInt32(-1) : lanes_of_group(e, choice.threads);
      Value* first = e.CreateAnd(e.group.first, kWarpSize - 1);
      return e.CreateIsNotNull(
          shuffle(e, {e.getInt32(kWarpSize), e.getInt32(0), lanes}, "idx", e.to_bits(flag, 32), first));
    }
    case BarrierMechanism::Block:
      return reducing_barrier(e, "bar.red.or.pred flag, 0, flag;", flag, e.getInt32(0));
    case BarrierMechanism::Named: return reducing_named_barrier(e, choice, flag);
    case BarrierMechanism::Memory: return share_through_memory(e, choice, flag);
    case BarrierMechanism::Cluster:
    case BarrierMechanism::Grid: break;
  }
  throw InternalError("an arrival is made by more than a block");
}

void initialize_barriers(PtxEmitter& e) {
  for (const BarrierChoice& choice : e.barriers.in_memory) {
    e.when(e.CreateICmpULT(thread_id(e), e.getInt32(choice.groups)), [&] {
      collective(e, fmt::format("mbarrier.init.shared.b64 [$0], {};", choice.threads),
                 {memory_barrier_address(e, choice, thread_id(e))});
    });
  }
  if (!e.barriers.in_memory.empty()) block_barrier(e);
}

void PtxEmitter::emit_barrier(OpId id) {
  const BarrierChoice& choice = barriers.choices.at(id);
  switch (choice.mechanism) {
    case BarrierMechanism::Nothing: return;
    case BarrierMechanism::WholeWarp: return collective(*this, "bar.warp.sync -1;");
    case BarrierMechanism::WarpMask:
      return collective(*this, "bar.warp.sync $0;", {lanes_of_group(*this, choice.threads)});
    case BarrierMechanism::Block: return block_barrier(*this);
    case BarrierMechanism::Named: return named_barrier(*this, choice);
    case BarrierMechanism::Memory: return memory_barrier(*this, choice);
    case BarrierMechanism::Cluster: return collective(*this, "barrier.cluster.arrive; barrier.cluster.wait;");
    case BarrierMechanism::Grid: return grid_barrier(*this);
  }
}

Value* PtxEmitter::emit_shuffle(const Op& op) {
  const Warp warp = warp_of(*this, value(shuffle_parts(op).width));
  const auto [mode, lane] = shuffle_mode(*this, op, warp);
  return shuffle(*this, warp, mode, value(shuffle_parts(op).value), lane);
}

Value* PtxEmitter::emit_vote(const Op& op) {
  const auto [voted, width] = vote_parts(op);
  const std::optional<Wide> lanes = constant_integer(kernel, width);
  if (lanes == kWarpSize) return whole_warp_vote(*this, op.info<VoteKind>(), value(voted));
  return short_warp_vote(*this, op.info<VoteKind>(), value(voted), warp_of(*this, value(width)),
                         static_cast<int>(lanes.value_or(kWarpSize)));
}

Value* PtxEmitter::of_first_lane(Value* word) {
  return call("llvm.nvvm.shfl.sync.idx.i32", getInt32Ty(),
              {getInt32(-1), word, getInt32(0), getInt32(kWarpSize - 1)});
}

}  // namespace safecuda::codegen::emit
