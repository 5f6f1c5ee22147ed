#include "codegen/pipelines/rings.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace safecuda::codegen {

using namespace ir;

namespace {

void absorb(Party& party, Party& other) {
  party.firsts.merge(other.firsts);
  party.group.alignment = std::min(party.group.alignment, other.group.alignment);
  party.uses.merge(other.uses);
  party.keeps_slots |= other.keeps_slots;
}

class Finder {
 public:
  Finder(const Lowering& lowering, const Nesting& nesting)
      : lowering_(lowering), kernel_(lowering.kernel), nesting_(nesting) {}

  Rings find() {
    walk_groups(kernel_, [&](OpId id, const Group& group) {
      const OpKind kind = kernel_[id].kind;
      if (kind == OpKind::Pipeline) found_.rings[id] = {.pipeline = id, .scopes = nesting_.scopes(id)};
      if (kind == OpKind::Produce) add_producer(id, group);
      if (kind == OpKind::Consume || kind == OpKind::Release) add_consumer(id, group);
    });
    walk_groups(kernel_, [&](OpId id, const Group& group) {
      if (kernel_[id].kind == OpKind::Copy) found_.copies[id] = plan_copy(id, group);
    });
    walk(kernel_, kernel_.body, [&](OpId id) {
      if (kernel_[id].kind == OpKind::Produce || kernel_[id].kind == OpKind::Consume) note_accesses(id);
    });
    for (auto& [id, ring] : found_.rings) ring.is_filled_by_one &= ring.has_tensor_copies;
    return std::move(found_);
  }

 private:
  Ring& ring_of(OpId use) { return found_.rings.at(kernel_[use].operands[0]); }

  Party party_of(OpId use, const Group& group) {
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
  void add_producer(OpId id, const Group& group) {
    Party& producer = ring_of(id).producer;
    Party earlier = std::exchange(producer, party_of(id, group));
    if (!earlier.uses.empty()) absorb(producer, earlier);
  }

  // and that two groups of consumers are the same threads or share none.
  void add_consumer(OpId id, const Group& group) {
    std::vector<Party>& consumers = ring_of(id).consumers;
    consumers.push_back(party_of(id, group));
    size_t joined = consumers.size() - 1;
    for (size_t i = joined; i-- > 0;) {
      const auto is_known = [&](int first) { return consumers[i].firsts.contains(first); };
      if (std::ranges::none_of(consumers[joined].firsts, is_known)) continue;
      absorb(consumers[i], consumers[joined]);
      consumers.erase(consumers.begin() + static_cast<std::ptrdiff_t>(std::exchange(joined, i)));
    }
  }

  OpTest is_slot_of(OpId body) const {
    return [this, pipeline = kernel_[body].operands[0]](OpId storage) {
      return kernel_[storage].kind == OpKind::Slot && kernel_[storage].operands[0] == pipeline;
    };
  }

  // The Produce that lends a Copy its destination, if any.
  OpId lender_of(OpId copy) const {
    const OpId storage = box_parts(kernel_, kernel_[kernel_[copy].operands[0]]).storage;
    for (const OpId outer : nesting_.ancestors(copy)) {
      if (kernel_[outer].kind == OpKind::Produce && is_slot_of(outer)(storage)) return outer;
    }
    return {};
  }

  // Any thread of its group may write any element of a Copy, so a barrier stands between it and whatever else
  // touches them. Without one, the other accesses of the body are to other elements.
  bool has_destination_to_itself(OpId copy, OpId produce, const Group& group) const {
    const Region& body = kernel_[produce].regions[0];
    if (group.threads > 1 && !contains(kernel_, body, [&](OpId id) { return orders_memory(kernel_[id]); })) {
      return true;
    }
    const auto array_of = [&](OpId id) {
      return kernel_[id].kind == OpKind::Box ? kernel_[id].operands[0] : id;
    };
    const int64_t offset = kernel_[array_of(kernel_[copy].operands[0])].info<ArrayInfo>().offset;
    const auto names_it = [&](OpId operand) {
      const Op& array = kernel_[array_of(operand)];
      if (array.kind != OpKind::Array) return is_slot_of(produce)(operand);
      return is_slot_of(produce)(array.operands[0]) && array.info<ArrayInfo>().offset == offset;
    };
    return !contains(kernel_, body, [&](OpId id) {
      const Op& op = kernel_[id];
      if (is_loop(op.kind)) return nesting_.is_inside(copy, id);
      return id != copy && effect_of(op.kind) != Effect::Declares &&
             std::ranges::any_of(op.operands, names_it);
    });
  }

  bool source_stays(OpId copy, const Ring& ring) const {
    const OpId source = box_parts(kernel_, kernel_[kernel_[copy].operands[1]]).storage;
    return !may_change_during(kernel_, ring.is_one_group() ? nesting_.after(ring.pipeline) : kernel_.body,
                              source);
  }

  CopyPlan plan_copy(OpId id, const Group& group) {
    CopyPlan plan = {.tensor = std::nullopt, .threads = plan_thread_copy(lowering_, kernel_[id])};
    for (const OpId scope : nesting_.scopes(id)) {
      const std::optional<int> registers = kernel_[scope].info<InvokeInfo>().registers;
      if (registers && lowering_.target.can_move_registers()) plan.threads.registers = *registers;
    }
    const OpId produce = lender_of(id);
    if (!produce || !has_destination_to_itself(id, produce, group) || !source_stays(id, ring_of(produce)))
      return plan;
    Ring& ring = ring_of(produce);
    plan.tensor =
        plan_tensor_copy(lowering_, kernel_[id], kernel_[ring.pipeline].info<PipelineInfo>().blocks);
    if (plan.tensor || plan.threads.may_be_async()) plan.produce = produce;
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
           element_count(kernel_[kernel_[id].operands[0]].shape) >=
               tensor->blocks * element_count(tensor->piece);
  }

  void note_accesses(OpId body) {
    Ring& ring = ring_of(body);
    const bool produces = kernel_[body].kind == OpKind::Produce;
    if (produces)
      ring.always_hears_from_peers &=
          std::ranges::any_of(kernel_[body].regions[0], [&](OpId id) { return is_sent_by_all(id); });
    Party& party = produces ? ring.producer : ring.consumers[ring.consumer_of(body)];
    walk(kernel_, kernel_[body].regions[0], [&](OpId id) {
      const auto copy = found_.copies.find(id);
      if (copy != found_.copies.end() && copy->second.produce == body) return;
      if (!touches(kernel_, kernel_[id], is_slot_of(body))) return;
      (is_instruction(kernel_[id], Instruction::Descriptor) ? party.has_wgmma : party.has_plain_accesses) =
          true;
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
  return std::ranges::find_if(consumers, [&](const Party& party) { return party.uses.contains(use); }) -
         consumers.begin();
}

Rings find_rings(const Lowering& lowering, const Nesting& nesting) {
  return Finder(lowering, nesting).find();
}

}  // namespace safecuda::codegen
