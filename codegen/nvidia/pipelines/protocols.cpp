#include "codegen/nvidia/pipelines/protocols.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace safecuda::codegen {
namespace {

// Goes round the slots, and knows the parity of its lap.
class Cursor {
 public:
  Cursor(Builder& top, int depth, int parity)
      : depth_(depth),
        slot_(top.variable("slot", top.i32(0))),
        parity_(top.variable("parity", top.i32(parity))) {}

  OpId slot(Builder& b) const {
    const OpId value = b.get(slot_);
    b[value].range = Range{0, depth_ - 1};
    return value;
  }
  OpId parity(Builder& b) const { return b.get(parity_); }

  void advance(Builder& b) const {
    const OpId next = b.plus(slot(b), 1);
    const OpId wraps = b.equals(next, depth_);
    b.set(slot_, b.select(wraps, b.i32(0), next));
    b.set(parity_, b.binary(OpKind::Xor, parity(b), b.convert(wraps, Type::I32)));
  }

 private:
  int depth_;
  OpId slot_;
  OpId parity_;
};

// One group fills and empties the ring, with a commit group for each slot and one barrier between each two
// Consumes. That barrier shows the oldest slot to all, and frees the one before it. It stands at the Produce
// that fills the last free slot if there is one, and else at the Consume. Where the distance between the two
// is constant, so is every test.
class ByCommitGroups final : public RingProtocol {
 public:
  ByCommitGroups(Builder& top, const Ring& ring, int depth)
      : ring_(ring), depth_(depth), produced_(top, depth, 0), consumed_(top, depth, 0) {}

  void open(Builder& b) override { held_ = b.variable("held", b.i32(0)); }

  OpId begin_produce(Builder& b, const ThreadGroup& group, int) override {
    b.when(b.equals(b.get(held_), depth_ - 1), [&] { show_oldest(b, group); });
    return produced_.slot(b);
  }

  void end_produce(Builder& b, int) override {
    if (ring_.has_async_copies) issue(b, Instruction::CopyCommit);
    produced_.advance(b);
    b.set(held_, b.plus(b.get(held_), 1));
  }

  OpId begin_consume(Builder& b, const ThreadGroup& group, size_t) override {
    b.when(depth_ == 1 ? b.boolean(true) : b.binary(OpKind::Ne, b.get(held_), depth_),
           [&] { show_oldest(b, group); });
    return consumed_.slot(b);
  }

  void end_consume(Builder& b, size_t, bool) override {
    consumed_.advance(b);
    b.set(held_, b.plus(b.get(held_), -1));
  }

  void release(Builder&, size_t) override { throw InternalError("this ring keeps no slots"); }
  Registers full_barrier(Builder&) override { throw InternalError("this ring has no mbarriers"); }
  const TmaIssuers& issuers() const override { throw InternalError("this ring has no TMA"); }

 private:
  void show_oldest(Builder& b, const ThreadGroup& group) const {
    if (ring_.has_async_copies) await_oldest(b, std::clamp(depth_ - 2, 0, kMostPending));
    if (ring_.consumers[0].has_wgmma) issue(b, Instruction::FenceProxy);
    add_barrier(b, group);
  }

  void await_oldest(Builder& b, int newer) const {
    b.when(
        newer == 0 ? b.boolean(true) : b.binary(OpKind::Lt, b.i32(newer), b.get(held_)),
        [&] { issue(b, Instruction::CopyWait, {}, newer); }, [&] { await_oldest(b, newer - 1); });
  }

  static constexpr int kMostPending = 8;

  const Ring& ring_;
  int depth_;
  Cursor produced_;
  Cursor consumed_;
  OpId held_;  // How many slots are produced and not yet consumed.
};

// Each slot has an mbarrier that says that it is full, and one that says that it is empty. Every thread that
// waits for one is covered by an arrival on the other, so none can fall two phases behind.
class ByMbarriers final : public RingProtocol {
 public:
  ByMbarriers(Builder& top, const Ring& ring, const PipelineInfo& info)
      : ring_(ring),
        depth_(info.depth),
        blocks_(ring.is_multicast ? info.blocks : 1),
        issuers_(top, ring.producer),
        produced_(top, depth_, 1) {
    for (size_t i = 0; i < ring.consumers.size(); i++) {
      consumed_.emplace_back(top, depth_, 0);
      released_.emplace_back(top, depth_, 0);
    }
    int owners = 1;
    for (const OpId scope : ring.scopes) owners *= top[scope].info<InvokeInfo>().repetitions;
    storage_ = top.add(OpKind::Shared, Type::Void, {},
                       StorageInfo{.name = "the barriers of `" + info.name + "`",
                                   .bytes = int64_t{owners} * depth_ * kPairBytes,
                                   .internal = true,
                                   .budgeted = false});
    top.when(top.equals(top.add(OpKind::ThreadId, Type::I32), 0), [&] {
      add_rolled_loop(top, top.i32(0), top.i32(owners), 1, [&](OpId owner) { initialise(top, owner); });
      if (ring.has_tensor_copies) issue(top, Instruction::FenceInit);
    });
  }

  void open(Builder& b) override {
    OpId ordinal = b.i32(0);
    for (const OpId scope : ring_.scopes) {
      const Op& invoke = b[scope];
      ordinal = b.plus(b.times(ordinal, invoke.info<InvokeInfo>().repetitions), invoke_parts(invoke).id);
    }
    start_ = b.times(ordinal, Wide{depth_} * kPairBytes);
  }

  OpId begin_produce(Builder& b, const ThreadGroup&, int bytes) override {
    b.when(ring_.is_filled_by_one ? issuers_.includes_thread() : b.boolean(true), [&] {
      wait(b, empty(b, produced_), produced_);
      if (ring_.is_filled_by_one) issuers_.sync(b);
    });
    if (ring_.has_tensor_copies) issuers_.elect(b);
    if (greets_peers()) {
      issuers_.by_elected(b, [&] {
        for (int block = 0; block < blocks_; block++) arrive_in(b, full_barrier(b), b.i32(block), blocks_);
      });
    }
    if (bytes != 0)
      issuers_.by_elected(b, [&] { issue(b, Instruction::BarrierArrive, full_barrier(b), bytes); });
    return produced_.slot(b);
  }

  void end_produce(Builder& b, int bytes) override {
    if (ring_.is_filled_by_one) {
      if (bytes == 0) issuers_.by_elected(b, [&] { issue(b, Instruction::BarrierArrive, full_barrier(b)); });
    } else {
      if (ring_.has_async_copies) issue(b, Instruction::CopyArrive, full_barrier(b));
      if (ring_.producer.has_plain_accesses &&
          (ring_.has_tensor_copies || std::ranges::any_of(ring_.consumers, &RingEnd::has_wgmma)))
        issue(b, Instruction::FenceProxy);
      if (producer_arrives()) arrive(b, ring_.producer, full_barrier(b), 1);
    }
    produced_.advance(b);
  }

  OpId begin_consume(Builder& b, const ThreadGroup&, size_t consumer) override {
    wait(b, full(b, consumed_[consumer]), consumed_[consumer]);
    // A thread cannot fence its cp.async without waiting for it, so the reader does.
    if (ring_.consumers[consumer].has_wgmma && ring_.has_async_copies) issue(b, Instruction::FenceProxy);
    return consumed_[consumer].slot(b);
  }

  void end_consume(Builder& b, size_t consumer, bool keeps_slot) override {
    if (!keeps_slot) release(b, consumer);
    consumed_[consumer].advance(b);
  }

  void release(Builder& b, size_t consumer) override {
    const RingEnd& end = ring_.consumers[consumer];
    const bool is_unfenced = end.has_plain_accesses || (ring_.has_async_copies && !end.has_wgmma);
    if (ring_.has_tensor_copies && is_unfenced) issue(b, Instruction::FenceProxy);
    arrive(b, end, empty(b, end.keeps_slots ? released_[consumer] : consumed_[consumer]), blocks_);
    if (end.keeps_slots) released_[consumer].advance(b);
  }

  Registers full_barrier(Builder& b) override { return full(b, produced_); }
  const TmaIssuers& issuers() const override { return issuers_; }

 private:
  static constexpr int kPairBytes = 2 * kMbarrierBytes;

  void initialise(Builder& b, OpId owner) const {
    for (int slot = 0; slot < depth_; slot++) {
      const OpId offset = b.times(b.plus(b.times(owner, depth_), slot), kPairBytes);
      issue(b, Instruction::BarrierInit, {storage_, offset}, std::max(full_count(), 1));
      issue(b, Instruction::BarrierInit, {storage_, b.plus(offset, kMbarrierBytes)},
            std::max(empty_count(), 1));
    }
  }

  static int arrivals_of(const RingEnd& end) {
    const ThreadGroup& group = end.group;
    return static_cast<int>(end.firsts.size()) * group.threads /
           (group.is_made_of(kWarpSize) ? kWarpSize : 1);
  }

  // Whether it has anything to announce besides its cp.asyncs.
  bool producer_arrives() const {
    return !ring_.has_async_copies || ring_.has_tensor_copies || ring_.producer.has_plain_accesses;
  }

  // A consumer may release a slot in another block only once that block's producer has taken it for this lap.
  // Where no bytes from there show that, an arrival does.
  bool greets_peers() const { return ring_.is_multicast && !ring_.always_hears_from_peers; }

  int full_count() const {
    const int greetings = greets_peers() ? blocks_ : 0;
    if (ring_.is_filled_by_one) return greetings + 1;
    return greetings + (ring_.has_async_copies ? ring_.producer.group.threads : 0) +
           (producer_arrives() ? arrivals_of(ring_.producer) : 0);
  }

  int empty_count() const {
    int count = 0;
    for (const RingEnd& end : ring_.consumers) count += arrivals_of(end) * blocks_;
    return count;
  }

  Registers full(Builder& b, const Cursor& cursor) const {
    return {storage_, b.plus(start_, b.times(cursor.slot(b), kPairBytes))};
  }
  Registers empty(Builder& b, const Cursor& cursor) const {
    return {storage_, b.plus(full(b, cursor).back(), kMbarrierBytes)};
  }

  void wait(Builder& b, Registers barrier, const Cursor& cursor) const {
    barrier.push_back(cursor.parity(b));
    issue(b, Instruction::BarrierWait, std::move(barrier), blocks_ - 1);
  }

  static void arrive_in(Builder& b, Registers barrier, OpId block, int blocks) {
    if (blocks > 1) barrier.push_back(block);
    issue(b, blocks > 1 ? Instruction::BarrierArriveIn : Instruction::BarrierArrive, std::move(barrier));
  }

  // In each of that many blocks: once for each warp, or else once for each thread.
  static void arrive(Builder& b, const RingEnd& end, const Registers& barrier, int blocks) {
    if (!end.group.is_made_of(kWarpSize)) {
      for (int block = 0; block < blocks; block++) arrive_in(b, barrier, b.i32(block), blocks);
      return;
    }
    sync_warp(b);
    const OpId lane = add_lane(b);
    b.when(b.binary(OpKind::Lt, lane, blocks), [&] { arrive_in(b, barrier, lane, blocks); });
  }

  const Ring& ring_;
  int depth_;
  int blocks_;  // Whose consumers must all have left a slot before it is filled.
  TmaIssuers issuers_;
  Cursor produced_;  // Its parity is that of the lap before, which a fresh mbarrier passes.
  std::vector<Cursor> consumed_;
  std::vector<Cursor> released_;
  OpId storage_;
  OpId start_;  // Of the owner's barriers.
};

}  // namespace

bool needs_mbarriers(const Ring& ring) {
  return ring.has_tensor_copies || !ring.is_one_group() || ring.consumers[0].keeps_slots;
}

std::unique_ptr<RingProtocol> make_protocol(Builder& top, const Ring& ring) {
  const auto& info = top[ring.pipeline].info<PipelineInfo>();
  if (needs_mbarriers(ring)) return std::make_unique<ByMbarriers>(top, ring, info);
  return std::make_unique<ByCommitGroups>(top, ring, info.depth);
}

TmaIssuers::TmaIssuers(Builder& top, const RingEnd& producer)
    : are_warp_(producer.group.is_made_of(kWarpSize) && top.function().plan.threads % kWarpSize == 0) {
  OpId rank = top.add(OpKind::ThreadId, Type::I32);
  if (are_warp_) rank = shuffle_number(top, ShuffleKind::Index, rank, top.function().plan.threads);
  for (const OpId scope : producer.scopes) {
    const auto& info = top[scope].info<InvokeInfo>();
    rank = top.plus(top.binary(OpKind::Rem, rank, info.period), -info.offset);
  }
  includes_thread_ = top.equals(rank, 0);
}

}  // namespace safecuda::codegen
