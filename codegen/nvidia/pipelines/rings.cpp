#include "codegen/nvidia/pipelines/rings.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "ir/nvidia/machine.h"

namespace safecuda::codegen {
namespace {

void absorb(RingEnd& end, RingEnd& other) {
  end.firsts.merge(other.firsts);
  end.group.alignment = std::min(end.group.alignment, other.group.alignment);
  end.uses.merge(other.uses);
  end.keeps_slots |= other.keeps_slots;
}

class RingFinder {
 public:
  RingFinder(const Lowering& lowering, const Nesting& nesting)
      : lowering_(lowering), kernel_(lowering.kernel), nesting_(nesting) {}

  Rings find() {
    walk_groups(kernel_, [&](OpId id, const ThreadGroup& group) {
      const OpKind kind = kernel_[id].kind;
      if (kind == OpKind::Pipeline) found_.rings[id] = {.pipeline = id, .scopes = nesting_.scopes(id)};
      if (kind == OpKind::Produce) add_producer(id, group);
      if (kind == OpKind::Consume || kind == OpKind::Release) add_consumer(id, group);
    });
    walk_groups(kernel_, [&](OpId id, const ThreadGroup& group) {
      if (kernel_[id].kind == OpKind::Copy) found_.copies[id] = plan_copy(id, group);
    });
    walk(kernel_, kernel_.body, [&](OpId id) {
      if (kernel_[id].kind == OpKind::Produce || kernel_[id].kind == OpKind::Consume) note_accesses(id);
    });
    for (auto& [id, ring] : found_.rings) ring.is_filled_by_one &= ring.has_tensor_copies;
    return std::move(found_);
  }

 private:
  Ring& ring_of(OpId use) { return found_.rings.at(kernel_[use].operand()); }

  RingEnd end_of(OpId use, const ThreadGroup& group) {
    std::set<int> firsts = {0};
    const std::vector<OpId> scopes = nesting_.scopes(use);
    for (const OpId scope : scopes | std::views::drop(ring_of(use).scopes.size())) {
      const auto& info = kernel_[scope].info<InvokeInfo>();
      for (const int parent : std::exchange(firsts, {})) {
        for (int id = 0; id < info.repetitions; id++) firsts.insert(parent + id * info.period + info.offset);
      }
    }
    return {std::move(firsts), group, scopes, {use}, kernel_[use].kind == OpKind::Release};
  }

  // The checker has shown that all the producers of a ring are the same threads,
  void add_producer(OpId id, const ThreadGroup& group) {
    RingEnd& producer = ring_of(id).producer;
    RingEnd earlier = std::exchange(producer, end_of(id, group));
    if (!earlier.uses.empty()) absorb(producer, earlier);
  }

  // and that two groups of consumers are the same threads or share none.
  void add_consumer(OpId id, const ThreadGroup& group) {
    std::vector<RingEnd>& consumers = ring_of(id).consumers;
    consumers.push_back(end_of(id, group));
    size_t joined = consumers.size() - 1;
    for (size_t i = joined; i-- > 0;) {
      const auto is_known = [&](int first) { return consumers[i].firsts.contains(first); };
      if (std::ranges::none_of(consumers[joined].firsts, is_known)) continue;
      absorb(consumers[i], consumers[joined]);
      consumers.erase(consumers.begin() + static_cast<std::ptrdiff_t>(std::exchange(joined, i)));
    }
  }

  OpTest is_slot_of(OpId body) const {
    return [this, pipeline = kernel_[body].operand()](OpId storage) {
      return kernel_[storage].kind == OpKind::Slot && kernel_[storage].operand() == pipeline;
    };
  }

  // The Produce that lends a Copy its destination, if any.
  OpId lender_of(OpId copy) const {
    const OpId storage = storage_under(kernel_, copy_parts(kernel_[copy]).to);
    for (const OpId outer : nesting_.ancestors(copy)) {
      if (kernel_[outer].kind == OpKind::Produce && is_slot_of(outer)(storage)) return outer;
    }
    return {};
  }

  // Any thread of its group may write any element of a Copy, so a barrier stands between it and whatever else
  // touches them. Without one, the other accesses of the body are to other elements.
  bool has_destination_to_itself(OpId copy, OpId produce, const ThreadGroup& group) const {
    const Region& body = kernel_[produce].body();
    if (group.threads > 1 && !contains(kernel_, body, [&](OpId id) { return orders_memory(kernel_[id]); }))
      return true;
    const int64_t offset = array_info(kernel_, kernel_[copy_parts(kernel_[copy]).to]).offset;
    const auto names_it = [&](const MemoryAccess& access) {
      return is_slot_of(produce)(access.storage) &&
             (!access.array || kernel_[access.array].info<ArrayInfo>().offset == offset);
    };
    return !contains(kernel_, body, [&](OpId id) {
      const Op& op = kernel_[id];
      if (is_loop(op.kind)) return nesting_.is_inside(copy, id);
      return id != copy && std::ranges::any_of(accesses_of(kernel_, op), names_it);
    });
  }

  bool source_stays(OpId copy, const Ring& ring) const {
    const OpId source = storage_under(kernel_, copy_parts(kernel_[copy]).from);
    return !may_change_during(kernel_, ring.is_one_group() ? nesting_.after(ring.pipeline) : kernel_.body,
                              source);
  }

  CopyPlan plan_copy(OpId id, const ThreadGroup& group) {
    CopyPlan plan = {.tensor = std::nullopt, .threads = plan_thread_copy(lowering_, kernel_[id], group)};
    const OpId produce = lender_of(id);
    if (!produce || !has_destination_to_itself(id, produce, group) || !source_stays(id, ring_of(produce)))
      return plan;
    Ring& ring = ring_of(produce);
    plan.tensor =
        plan_tensor_copy(lowering_, kernel_[id], kernel_[ring.pipeline].info<PipelineInfo>().blocks);
    if (plan.tensor || plan.threads.may_be_async()) plan.produce = produce;
    if (!plan.tensor) note_missed_tma(lowering_, kernel_[id], plan.threads);
    ring.has_tensor_copies |= plan.tensor.has_value();
    ring.has_async_copies |= !plan.tensor && plan.threads.may_be_async();
    ring.producer.has_plain_accesses |= !plan.tensor && !plan.threads.otherwise.is_async;
    ring.is_multicast |= plan.tensor && plan.tensor->blocks > 1;
    ring.is_filled_by_one &= plan.tensor && group.invoke == nesting_.scope(produce);
    return plan;
  }

  bool is_sent_by_all(OpId id) const {
    const auto copy = found_.copies.find(id);
    if (copy == found_.copies.end() || copy->second.produce != nesting_.parent(id)) return false;
    const std::optional<TensorCopy>& tensor = copy->second.tensor;
    return tensor && tensor->blocks > 1 &&
           element_count(kernel_[copy_parts(kernel_[id]).to].shape) >=
               tensor->blocks * element_count(tensor->piece);
  }

  void note_accesses(OpId body) {
    Ring& ring = ring_of(body);
    const bool produces = kernel_[body].kind == OpKind::Produce;
    if (produces)
      ring.always_hears_from_peers &=
          std::ranges::any_of(kernel_[body].body(), [&](OpId id) { return is_sent_by_all(id); });
    RingEnd& end = produces ? ring.producer : ring.consumers[ring.consumer_of(body)];
    walk(kernel_, kernel_[body].body(), [&](OpId id) {
      const auto copy = found_.copies.find(id);
      if (copy != found_.copies.end() && copy->second.produce == body) return;
      if (!touches(kernel_, id, is_slot_of(body))) return;
      (is_instruction(kernel_[id], Instruction::Descriptor) ? end.has_wgmma : end.has_plain_accesses) = true;
      if (produces) ring.is_filled_by_one = false;
    });
  }

  const Lowering& lowering_;
  const Function& kernel_;
  const Nesting& nesting_;
  Rings found_;
};

}  // namespace

size_t Ring::consumer_of(OpId use) const {
  return std::ranges::find_if(consumers, [&](const RingEnd& end) { return end.uses.contains(use); }) -
         consumers.begin();
}

Rings find_rings(const Lowering& lowering, const Nesting& nesting) {
  return RingFinder(lowering, nesting).find();
}

}  // namespace safecuda::codegen
