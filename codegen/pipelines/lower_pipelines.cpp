// Replaces rings and Copies with instructions.
#include <algorithm>
#include <utility>

#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"
#include "codegen/pipelines/hand_over.h"
#include "codegen/pipelines/steps.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

// What the TMA copies of one Produce need.
struct Filling {
  const Fillers* fillers = nullptr;
  std::vector<OpId> barrier;
  bool is_announced = false;  // The barrier already expects all their bytes.
};

class RingLowering {
 public:
  explicit RingLowering(const Lowering& lowering)
      : kernel_(lowering.kernel), nesting_(kernel_), found_(find_rings(lowering, nesting_)) {}

  // Adds all the shared memory that the rings need.
  void prepare() {
    for (const auto& [id, plan] : found_.copies) {
      if (!plan.produce && plan.threads.may_be_async()) await_late(id);
    }
    if (found_.rings.empty()) return;
    insert_at(kernel_, kernel_.body, 0, kernel_.span, [&](Writer& top) {
      bool has_mbarriers = false;
      for (const auto& [pipeline, ring] : found_.rings) {
        top.at(kernel_[pipeline].span);
        hand_overs_[pipeline] = make_hand_over(top, ring);
        has_mbarriers |= needs_mbarriers(ring);
        int& alignment = kernel_[kernel_[pipeline].operands[0]].info<StorageInfo>().alignment;
        if (ring.has_tensor_copies) alignment = std::max(alignment, kTensorAlignment);
      }
      if (has_mbarriers) {
        top.add(OpKind::Barrier, Type::Void, {},
                BarrierInfo{.reach = BarrierReach::Block, .what = "a pipeline"});
      }
    });
  }

  void lower() {
    if (found_.rings.empty() && found_.copies.empty()) return;
    for (const auto& [pipeline, ring] : found_.rings) {
      if (is_cluster_ring(kernel_[pipeline])) close_cluster(pipeline);
    }
    rewrite_ops(kernel_, [&](Builder& builder, OpId id, const Group& group) {
      Writer writer(builder);
      return rewrite(writer, id, group);
    });
  }

 private:
  OpId rewrite(Writer& w, OpId id, const Group& group) {
    const Op& op = kernel_[id];
    if (op.kind == OpKind::Invoke && is_work_for_fillers(id, group)) leave_to_fillers(id);
    if (op.kind == OpKind::Produce || op.kind == OpKind::Consume) lend(w, id, group);
    if (op.kind == OpKind::Slot) {
      return w.add(OpKind::Part, Type::Void, {kernel_[op.operands[0]].operands[0], lent_.at(op.operands[0])});
    }
    if (op.kind == OpKind::Pipeline) {
      hand_overs_.at(id)->open(w);
      if (is_cluster_ring(op)) w.run(Instruction::ClusterSync);
    } else if (op.kind == OpKind::Release) {
      hand_overs_.at(op.operands[0])->release(w, found_.rings.at(op.operands[0]).consumer_of(id));
    } else if (op.kind == OpKind::Copy) {
      copy(w, id, group);
    } else {
      return id;
    }
    return {};
  }

  // Turns a Produce or a Consume into a Block.
  void lend(Writer& w, OpId id, const Group& group) {
    Op& op = kernel_[id];
    const OpId pipeline = op.operands[0];
    const Ring& ring = found_.rings.at(pipeline);
    HandOver& hand_over = *hand_overs_.at(pipeline);
    OpId slot;
    if (op.kind == OpKind::Produce) {
      const int bytes = ring.is_filled_by_one ? fixed_bytes(id) : 0;
      fence_own_writes(id, ring);
      slot = hand_over.begin_produce(w, group, bytes);
      if (ring.has_tensor_copies)
        fillings_[id] = {&hand_over.fillers(), hand_over.full_barrier(w), bytes != 0};
      w.within(id, 0, [&] { hand_over.end_produce(w, bytes); });
    } else {
      const size_t consumer = ring.consumer_of(id);
      slot = hand_over.begin_consume(w, group, consumer);
      w.within(id, 0, [&] { hand_over.end_consume(w, consumer, op.info<ConsumeInfo>().keeps_slot); });
    }
    lent_[pipeline] = w.times(slot, kernel_[pipeline].info<PipelineInfo>().slot_bytes);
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
        kernel_, kernel_[produce].regions[0], [&](OpId id) { return kernel_[id].kind == OpKind::Barrier; },
        [](Writer& w) { w.run(Instruction::FenceProxy); });
  }

  void copy(Writer& w, OpId id, const Group& group) {
    const CopyPlan& plan = found_.copies.at(id);
    if (!plan.tensor) return add_thread_copy(w, kernel_[id], plan.threads, group);
    const Filling& filling = fillings_.at(plan.produce);
    const Writer::Fill start = [&] {
      if (!filling.is_announced) w.run(Instruction::BarrierExpect, filling.barrier, plan.tensor->bytes);
      add_tensor_copy(w, kernel_[id], *plan.tensor, filling.barrier);
    };
    if (nesting_.scope(id) != nesting_.scope(plan.produce))
      return w.when(w.equals(add_rank(w, group), 0), start);
    filling.fillers->by_elected(w, start);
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
    const std::span<const OpId> rest = nesting_.after(copy);
    const auto stop = std::ranges::find_if(rest, [&](OpId id) { return contains(kernel_, id, must_follow); });
    if (stop != rest.end() && is_instruction(kernel_[*stop], Instruction::CopyCommit)) return;
    Region& region = nesting_.region(copy);
    insert_at(kernel_, region, region.size() - (rest.end() - stop), kernel_[copy].span, [](Writer& w) {
      w.run(Instruction::CopyCommit);
      w.run(Instruction::CopyWait);
    });
  }

  bool is_brief(OpId copy) const {
    const Op& storage = kernel_[box_parts(kernel_, kernel_[kernel_[copy].operands[0]]).storage];
    return storage.kind == OpKind::Shared && storage.info<StorageInfo>().brief;
  }

  // No block may go on while another can still reach its slots or its mbarriers.
  void close_cluster(OpId pipeline) {
    Region& region = nesting_.region(pipeline);
    const auto sync = [](Writer& w) { w.run(Instruction::ClusterSync); };
    const std::span<const OpId> rest = nesting_.after(pipeline);
    const std::vector<OpId> exits = exits_from(kernel_, Region(rest.begin(), rest.end()));
    insert_before_each(kernel_, region, [&](OpId id) { return std::ranges::count(exits, id) != 0; }, sync);
    insert_at(kernel_, region, region.size(), kernel_[pipeline].span, sync);
  }

  // Whether all that an Invoke does is to compute coordinates and start TMA, for rings with the same fillers.
  bool is_work_for_fillers(OpId invoke, const Group& outer) const {
    const bool is_warps = group_inside(kernel_, invoke, outer).is_made_of(kWarpSize);
    const Region& body = kernel_[invoke].regions[0];
    bool produces = false;
    const auto needs_all = [&](OpId id) {
      const Op& op = kernel_[id];
      const Effect effect = effect_of(op.kind);
      if (op.kind == OpKind::Produce) {
        produces = true;
        const Ring& ring = found_.rings.at(op.operands[0]);
        return !ring.is_filled_by_one || nesting_.scope(id) != invoke ||
               ring.producer.group.is_made_of(kWarpSize) != is_warps;
      }
      if (op.kind == OpKind::Copy) return !found_.copies.at(id).tensor;
      if (op.kind == OpKind::Set) return !nesting_.is_inside(op.operands[0], invoke);
      return op.kind == OpKind::Shared || effect == Effect::Writes ||
             (effect == Effect::Collective && op.kind != OpKind::Invoke);
    };
    return !contains(kernel_, body, needs_all) && produces && exits_from(kernel_, body).empty();
  }

  void leave_to_fillers(OpId invoke) {
    OpId ring;
    walk(kernel_, kernel_[invoke].regions[0], [&](OpId id) {
      if (kernel_[id].kind == OpKind::Produce) ring = kernel_[id].operands[0];
    });
    Region& region = kernel_[invoke].regions[0];
    Region body = std::exchange(region, {});
    Writer w(kernel_, region, kernel_[invoke].span);
    kernel_[w.add(OpKind::If, Type::Void, {hand_overs_.at(ring)->fillers().includes_thread()})].regions[0] =
        std::move(body);
  }

  Function& kernel_;
  Nesting nesting_;
  Rings found_;
  std::map<OpId, std::unique_ptr<HandOver>> hand_overs_;
  std::map<OpId, OpId> lent_;  // For each Pipeline, the offset of the latest body's slot.
  std::map<OpId, Filling> fillings_;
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
