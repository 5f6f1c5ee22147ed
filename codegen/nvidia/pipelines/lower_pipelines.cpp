// Replaces rings and Copies with instructions.
#include <algorithm>
#include <functional>
#include <utility>

#include "codegen/nvidia/pipelines/passes.h"
#include "codegen/nvidia/pipelines/protocols.h"
#include "codegen/passes/rewrite.h"

namespace safecuda::codegen {
namespace {

// What the TMA copies of one Produce need.
struct TmaArrival {
  const TmaIssuers* issuers = nullptr;
  std::vector<OpId> barrier;
  bool is_announced = false;  // The barrier already expects all their bytes.
};

class RingLowering {
 public:
  explicit RingLowering(const Lowering& lowering)
      : backend_(lowering.backend), kernel_(lowering.kernel), found_(find_rings(lowering, nesting_)) {}

  // Adds all the shared memory that the rings need.
  void prepare() {
    for (const auto& [id, plan] : found_.copies) {
      if (!plan.produce && plan.threads.may_be_async()) await_late(id);
    }
    if (found_.rings.empty()) return;
    insert_at(kernel_, kernel_.body, 0, kernel_.span, [&](Builder& top) {
      bool has_mbarriers = false;
      for (const auto& [pipeline, ring] : found_.rings) {
        top.at(kernel_[pipeline].span);
        protocols_[pipeline] = make_protocol(top, ring);
        has_mbarriers |= needs_mbarriers(ring);
        int& alignment = kernel_[kernel_[pipeline].operand()].info<StorageInfo>().alignment;
        if (ring.has_tensor_copies) alignment = std::max(alignment, kTensorAlignment);
      }
      if (has_mbarriers) add_barrier(top, BarrierReach::Block, "a pipeline");
    });
  }

  void lower() {
    if (found_.rings.empty() && found_.copies.empty()) return;
    for (const auto& [pipeline, ring] : found_.rings) {
      if (is_cluster_ring(kernel_[pipeline])) close_cluster(pipeline);
    }
    rewrite_ops(kernel_, std::bind_front(&RingLowering::rewrite, this));
  }

 private:
  OpId rewrite(Builder& b, OpId id, const ThreadGroup& group) {
    const Op& op = kernel_[id];
    if (op.kind == OpKind::Invoke) leave_to_issuers(id, group);
    if (op.kind == OpKind::Produce || op.kind == OpKind::Consume) lend(b, id, group);
    if (op.kind == OpKind::Slot)
      return b.add(OpKind::Part, Type::Void, {kernel_[op.operand()].operand(), lent_.at(op.operand())});
    if (op.kind == OpKind::Pipeline) {
      protocols_.at(id)->open(b);
      if (is_cluster_ring(op)) issue(b, Instruction::ClusterSync);
    } else if (op.kind == OpKind::Release) {
      protocols_.at(op.operand())->release(b, found_.rings.at(op.operand()).consumer_of(id));
    } else if (op.kind == OpKind::Copy) {
      copy(b, id, group);
    } else {
      return id;
    }
    return {};
  }

  // Turns a Produce or a Consume into a Block.
  void lend(Builder& b, OpId id, const ThreadGroup& group) {
    Op& op = kernel_[id];
    const OpId pipeline = op.operand();
    const Ring& ring = found_.rings.at(pipeline);
    RingProtocol& protocol = *protocols_.at(pipeline);
    OpId slot;
    if (op.kind == OpKind::Produce) {
      const int bytes = ring.is_filled_by_one ? fixed_bytes(id) : 0;
      fence_own_writes(id, ring);
      slot = protocol.begin_produce(b, group, bytes);
      if (ring.has_tensor_copies) arrivals_[id] = {&protocol.issuers(), protocol.full_barrier(b), bytes != 0};
      b.within(id, [&] { protocol.end_produce(b, bytes); });
    } else {
      const size_t consumer = ring.consumer_of(id);
      slot = protocol.begin_consume(b, group, consumer);
      b.within(id, [&] { protocol.end_consume(b, consumer, op.info<ConsumeInfo>().keeps_slot); });
    }
    lent_[pipeline] = b.times(slot, kernel_[pipeline].info<PipelineInfo>().slot_bytes);
    op.kind = OpKind::Block;
    op.operands.clear();
    op.attribute = {};
  }

  // The bytes that TMA brings in a body, or 0 if that depends on its control.
  int fixed_bytes(OpId produce) const {
    int bytes = 0;
    for (const auto& [id, plan] : found_.copies) {
      if (plan.produce != produce || !plan.tensor) continue;
      if (nesting_.parent(id) != produce) return 0;
      bytes += plan.tensor->bytes;
    }
    return bytes;
  }

  // For a producer whose wgmma reads what it has just put in the slot.
  void fence_own_writes(OpId produce, const Ring& ring) {
    if (!ring.producer.has_wgmma) return;
    insert_before_each(
        kernel_, kernel_[produce].body(), [&](OpId id) { return is_meeting(kernel_[id]); },
        [](Builder& b) { issue(b, Instruction::FenceProxy); });
  }

  void copy(Builder& b, OpId id, const ThreadGroup& group) {
    const CopyPlan& plan = found_.copies.at(id);
    if (!plan.tensor) return add_thread_copy(backend_, b, kernel_[id], plan.threads, group);
    const TmaArrival& arrival = arrivals_.at(plan.produce);
    const Builder::Fill start = [&] {
      if (!arrival.is_announced) issue(b, Instruction::BarrierExpect, arrival.barrier, plan.tensor->bytes);
      add_tensor_copy(b, kernel_[id], *plan.tensor, arrival.barrier);
    };
    if (nesting_.scope(id) != nesting_.scope(plan.produce))
      return b.when(b.equals(add_rank(b, group), 0), start);
    arrival.issuers->by_elected(b, start);
  }

  // Whatever conflicts with a group's Copy has a barrier before it, so the wait can stand there.
  void await_late(OpId copy) {
    const OpId scope = nesting_.scope(copy);
    const bool is_alone = scope ? kernel_[scope].info<InvokeInfo>().size == 1 : kernel_.plan.threads == 1;
    const auto must_follow = [&](OpId id) {
      const Op& op = kernel_[id];
      return is_alone || orders_memory(op) || op.kind == OpKind::Exit ||
             is_instruction(op, Instruction::FenceProxy) || is_instruction(op, Instruction::CopyCommit) ||
             (op.kind == OpKind::Gap && is_brief(copy));
    };
    const Operands rest = nesting_.after(copy);
    const auto stop = std::ranges::find_if(rest, [&](OpId id) { return contains(kernel_, id, must_follow); });
    if (stop != rest.end() && is_instruction(kernel_[*stop], Instruction::CopyCommit)) return;
    Region& region = nesting_.region(copy);
    insert_at(kernel_, region, region.size() - (rest.end() - stop), kernel_[copy].span, [](Builder& b) {
      issue(b, Instruction::CopyCommit);
      issue(b, Instruction::CopyWait);
    });
  }

  bool is_brief(OpId copy) const {
    const Op& storage = kernel_[storage_under(kernel_, copy_parts(kernel_[copy]).to)];
    return storage.kind == OpKind::Shared && storage.info<StorageInfo>().brief;
  }

  // No block may go on while another can still reach its slots or its mbarriers.
  void close_cluster(OpId pipeline) {
    Region& region = nesting_.region(pipeline);
    const auto sync = [](Builder& b) { issue(b, Instruction::ClusterSync); };
    const Operands rest = nesting_.after(pipeline);
    const std::vector<OpId> exits = exits_from(kernel_, Region(rest.begin(), rest.end()));
    insert_before_each(kernel_, region, exits, sync);
    insert_at(kernel_, region, region.size(), kernel_[pipeline].span, sync);
  }

  // If all that an Invoke does is to compute coordinates and start TMA, for rings with the same issuers, its
  // other threads skip it.
  void leave_to_issuers(OpId invoke, const ThreadGroup& outer) {
    const bool is_warps = group_inside(kernel_, invoke, outer).is_made_of(kWarpSize);
    Region& region = kernel_[invoke].body();
    OpId produced;
    const auto needs_all = [&](OpId id) {
      const Op& op = kernel_[id];
      const Effect effect = effect_of(op.kind);
      if (op.kind == OpKind::Produce) {
        produced = op.operand();
        const Ring& ring = found_.rings.at(produced);
        return !ring.is_filled_by_one || nesting_.scope(id) != invoke ||
               ring.producer.group.is_made_of(kWarpSize) != is_warps;
      }
      if (op.kind == OpKind::Copy) return !found_.copies.at(id).tensor;
      if (op.kind == OpKind::Set) return !nesting_.is_inside(variable_of(op), invoke);
      return op.kind == OpKind::Shared || effect == Effect::Writes ||
             (effect == Effect::Collective && op.kind != OpKind::Invoke);
    };
    if (contains(kernel_, region, needs_all) || !produced || !exits_from(kernel_, region).empty()) return;
    const Region body = std::exchange(region, {});
    Builder b(kernel_, region, kernel_[invoke].span);
    b.branch(protocols_.at(produced)->issuers().includes_thread(), [&] { b.append(body); });
  }

  const Backend& backend_;
  Function& kernel_;
  Nesting nesting_{kernel_};
  Rings found_;
  std::map<OpId, std::unique_ptr<RingProtocol>> protocols_;
  std::map<OpId, OpId> lent_;  // For each Pipeline, the offset of the latest body's slot.
  std::map<OpId, TmaArrival> arrivals_;
};

}  // namespace

void lower_pipelines(const Lowering& lowering) {
  RingLowering rings(lowering);
  rings.prepare();
  store_through_tma(lowering);
  rings.lower();
  move_registers(lowering);
}

}  // namespace safecuda::codegen
