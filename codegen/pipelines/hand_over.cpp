#include "codegen/pipelines/hand_over.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "codegen/nvidia/barrier_plan.h"
#include "target/target.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

// Goes round the slots, and knows the parity of its lap.
class Cursor {
 public:
  Cursor(Writer& top, int depth, int parity)
      : depth_(depth),
        slot_(top.variable("slot", top.i32(0))),
        parity_(top.variable("parity", top.i32(parity))) {}

  OpId slot(Writer& w) const {
    const OpId value = w.get(slot_);
    w.function()[value].range = Range{0, depth_ - 1};
    return value;
  }
  OpId parity(Writer& w) const { return w.get(parity_); }

  void advance(Writer& w) const {
    const OpId next = w.plus(slot(w), 1);
    const OpId wraps = w.equals(next, depth_);
    w.set(slot_, w.select(wraps, w.i32(0), next));
    w.set(parity_, w.binary(OpKind::Xor, parity(w), w.convert(wraps, Type::I32)));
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
class ByCommitGroups final : public HandOver {
 public:
  ByCommitGroups(Writer& top, const Ring& ring, int depth)
      : ring_(ring), depth_(depth), produced_(top, depth, 0), consumed_(top, depth, 0) {}

  void open(Writer& w) override { held_ = w.variable("held", w.i32(0)); }

  OpId begin_produce(Writer& w, const Group& group, int) override {
    w.when(w.equals(w.get(held_), depth_ - 1), [&] { show_oldest(w, group); });
    return produced_.slot(w);
  }

  void end_produce(Writer& w, int) override {
    if (ring_.has_async_copies) w.run(Instruction::CopyCommit);
    produced_.advance(w);
    w.increase(held_, 1);
  }

  OpId begin_consume(Writer& w, const Group& group, size_t) override {
    w.when(depth_ == 1 ? w.boolean(true) : w.binary(OpKind::Ne, w.get(held_), depth_),
           [&] { show_oldest(w, group); });
    return consumed_.slot(w);
  }

  void end_consume(Writer& w, size_t, bool) override {
    consumed_.advance(w);
    w.increase(held_, -1);
  }

  void release(Writer&, size_t) override { throw InternalError("this ring keeps no slots"); }
  std::vector<OpId> full_barrier(Writer&) override { throw InternalError("this ring has no mbarriers"); }
  const Fillers& fillers() const override { throw InternalError("this ring has no TMA"); }

 private:
  void show_oldest(Writer& w, const Group& group) const {
    if (ring_.has_async_copies) await_oldest(w, std::clamp(depth_ - 2, 0, kMostPending));
    if (ring_.consumers[0].has_wgmma) w.run(Instruction::FenceProxy);
    add_barrier(w, group);
  }

  void await_oldest(Writer& w, int newer) const {
    w.when(
        newer == 0 ? w.boolean(true) : w.binary(OpKind::Lt, w.i32(newer), w.get(held_)),
        [&] { w.run(Instruction::CopyWait, {}, newer); }, [&] { await_oldest(w, newer - 1); });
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
class ByMbarriers final : public HandOver {
 public:
  ByMbarriers(Writer& top, const Ring& ring, const PipelineInfo& info)
      : ring_(ring),
        depth_(info.depth),
        blocks_(ring.is_multicast ? info.blocks : 1),
        fillers_(top, ring.producer),
        produced_(top, depth_, 1) {
    for (size_t i = 0; i < ring.consumers.size(); i++) {
      consumed_.emplace_back(top, depth_, 0);
      released_.emplace_back(top, depth_, 0);
    }
    int owners = 1;
    for (const OpId scope : ring.scopes) owners *= top.function()[scope].info<InvokeInfo>().repetitions;
    storage_ = top.add(OpKind::Shared, Type::Void, {},
                       StorageInfo{.name = "the barriers of `" + info.name + "`",
                                   .bytes = int64_t{owners} * depth_ * kPairBytes,
                                   .internal = true,
                                   .budgeted = false});
    top.when(top.equals(top.add(OpKind::ThreadId, Type::I32), 0), [&] {
      top.repeat(top.i32(0), top.i32(owners), 1, [&](OpId owner) { initialise(top, owner); });
      if (ring.has_tensor_copies) top.run(Instruction::FenceInit);
    });
  }

  void open(Writer& w) override {
    OpId ordinal = w.i32(0);
    for (const OpId scope : ring_.scopes) {
      const Op& invoke = w.function()[scope];
      ordinal = w.plus(w.times(ordinal, invoke.info<InvokeInfo>().repetitions), invoke.operands[3]);
    }
    start_ = w.times(ordinal, Wide{depth_} * kPairBytes);
  }

  OpId begin_produce(Writer& w, const Group&, int bytes) override {
    w.when(ring_.is_filled_by_one ? fillers_.includes_thread() : w.boolean(true), [&] {
      wait(w, empty(w, produced_), produced_);
      if (ring_.is_filled_by_one) fillers_.sync(w);
    });
    if (ring_.has_tensor_copies) fillers_.elect(w);
    if (greets_peers()) {
      fillers_.by_elected(w, [&] {
        for (int block = 0; block < blocks_; block++) arrive_in(w, full_barrier(w), w.i32(block), blocks_);
      });
    }
    if (bytes != 0)
      fillers_.by_elected(w, [&] { w.run(Instruction::BarrierArrive, full_barrier(w), bytes); });
    return produced_.slot(w);
  }

  void end_produce(Writer& w, int bytes) override {
    if (ring_.is_filled_by_one) {
      if (bytes == 0) fillers_.by_elected(w, [&] { w.run(Instruction::BarrierArrive, full_barrier(w)); });
    } else {
      if (ring_.has_async_copies) w.run(Instruction::CopyArrive, full_barrier(w));
      if (ring_.producer.has_plain_accesses &&
          (ring_.has_tensor_copies || std::ranges::any_of(ring_.consumers, &Party::has_wgmma))) {
        w.run(Instruction::FenceProxy);
      }
      if (producer_arrives()) arrive(w, ring_.producer, full_barrier(w), 1);
    }
    produced_.advance(w);
  }

  OpId begin_consume(Writer& w, const Group&, size_t consumer) override {
    wait(w, full(w, consumed_[consumer]), consumed_[consumer]);
    // A thread cannot fence its cp.async without waiting for it, so the reader does.
    if (ring_.consumers[consumer].has_wgmma && ring_.has_async_copies) w.run(Instruction::FenceProxy);
    return consumed_[consumer].slot(w);
  }

  void end_consume(Writer& w, size_t consumer, bool keeps_slot) override {
    if (!keeps_slot) release(w, consumer);
    consumed_[consumer].advance(w);
  }

  void release(Writer& w, size_t consumer) override {
    const Party& party = ring_.consumers[consumer];
    const bool is_unfenced = party.has_plain_accesses || (ring_.has_async_copies && !party.has_wgmma);
    if (ring_.has_tensor_copies && is_unfenced) w.run(Instruction::FenceProxy);
    arrive(w, party, empty(w, party.keeps_slots ? released_[consumer] : consumed_[consumer]), blocks_);
    if (party.keeps_slots) released_[consumer].advance(w);
  }

  std::vector<OpId> full_barrier(Writer& w) override { return full(w, produced_); }
  const Fillers& fillers() const override { return fillers_; }

 private:
  static constexpr int kPairBytes = 2 * kMemoryBarrierBytes;

  void initialise(Writer& w, OpId owner) const {
    for (int slot = 0; slot < depth_; slot++) {
      const OpId offset = w.times(w.plus(w.times(owner, depth_), slot), kPairBytes);
      w.run(Instruction::BarrierInit, {storage_, offset}, std::max(full_count(), 1));
      w.run(Instruction::BarrierInit, {storage_, w.plus(offset, kMemoryBarrierBytes)},
            std::max(empty_count(), 1));
    }
  }

  static int arrivals_of(const Party& party) {
    const Group& group = party.group;
    return static_cast<int>(party.firsts.size()) * group.threads /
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
    for (const Party& party : ring_.consumers) count += arrivals_of(party) * blocks_;
    return std::max(count, 1);
  }

  std::vector<OpId> full(Writer& w, const Cursor& cursor) const {
    return {storage_, w.plus(start_, w.times(cursor.slot(w), kPairBytes))};
  }
  std::vector<OpId> empty(Writer& w, const Cursor& cursor) const {
    return {storage_, w.plus(full(w, cursor)[1], kMemoryBarrierBytes)};
  }

  void wait(Writer& w, std::vector<OpId> barrier, const Cursor& cursor) const {
    barrier.push_back(cursor.parity(w));
    w.run(Instruction::BarrierWait, std::move(barrier), blocks_ - 1);
  }

  static void arrive_in(Writer& w, const std::vector<OpId>& barrier, OpId block, int blocks) {
    if (blocks == 1) return w.run(Instruction::BarrierArrive, barrier);
    w.run(Instruction::BarrierArriveIn, {barrier[0], barrier[1], block});
  }

  // In each of that many blocks: once for each warp, or else once for each thread.
  static void arrive(Writer& w, const Party& party, const std::vector<OpId>& barrier, int blocks) {
    if (!party.group.is_made_of(kWarpSize)) {
      for (int block = 0; block < blocks; block++) arrive_in(w, barrier, w.i32(block), blocks);
      return;
    }
    w.sync_warp();
    const OpId lane = w.lane();
    w.when(w.binary(OpKind::Lt, lane, blocks), [&] { arrive_in(w, barrier, lane, blocks); });
  }

  const Ring& ring_;
  int depth_;
  int blocks_;  // Whose consumers must all have left a slot before it is filled.
  Fillers fillers_;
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

std::unique_ptr<HandOver> make_hand_over(Writer& top, const Ring& ring) {
  const auto& info = top.function()[ring.pipeline].info<PipelineInfo>();
  if (needs_mbarriers(ring)) return std::make_unique<ByMbarriers>(top, ring, info);
  return std::make_unique<ByCommitGroups>(top, ring, info.depth);
}

Fillers::Fillers(Writer& top, const Party& producer)
    : are_warp_(producer.group.is_made_of(kWarpSize) && top.function().plan.threads % kWarpSize == 0) {
  OpId rank = top.add(OpKind::ThreadId, Type::I32);
  if (are_warp_) rank = top.of_first_lane(rank, top.function().plan.threads);
  for (const OpId scope : producer.scopes) {
    const auto& info = top.function()[scope].info<InvokeInfo>();
    rank = top.plus(top.binary(OpKind::Rem, rank, info.period), -info.offset);
  }
  includes_thread_ = top.equals(rank, 0);
}

void Fillers::sync(Writer& writer) const {
  if (are_warp_) writer.sync_warp();
}

void Fillers::elect(Writer& writer) { is_elected_ = are_warp_ ? writer.elect() : writer.boolean(true); }

void Fillers::by_elected(Writer& writer, const Writer::Fill& fill) const {
  writer.when(includes_thread_, [&] { writer.when(is_elected_, fill); });
}

}  // namespace safecuda::codegen
