// Turns the loads that feed the Mmas of a loop into Copies through a ring, some trips ahead.
//
//   if (the loop is entered) {
//     for (the first depth - 1 trips) produce { copies }
//     for (each trip) { consume { the body }; produce { the copies of a later trip } }
//     consume what is left
//   }
#include <algorithm>
#include <functional>
#include <utility>

#include "codegen/analysis/integers.h"
#include "codegen/nvidia/instructions.h"
#include "codegen/nvidia/pipelines/copies.h"
#include "codegen/nvidia/pipelines/passes.h"
#include "codegen/nvidia/pipelines/prefetches.h"
#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"
#include "codegen/passes/scratch.h"
#include "codegen/products/loads.h"

namespace safecuda::codegen {
namespace {

// Each operand starts where the widest swizzle may, unless it is smaller than that.
constexpr int64_t kOperandAlignment = kSwizzleRows * kSwizzleBytes.front();

// Two slots cover the latency of memory only when a trip is long, and more than these gain nothing.
constexpr int kLeastGoodDepth = 3;
constexpr int kUsefulDepth = 4;
constexpr int kUsefulDepthOfSmallSlots = 6;
constexpr int64_t kSmallSlotBytes = 16 << 10;

// What a thread needs beside its accumulators, and a block beside its arrays.
constexpr int kOtherRegisters = 56;
constexpr int64_t kOtherSharedBytes = 2 << 10;

// A value that is loaded a trip before it is needed, which is `distance` trips before its own.
struct EarlyLoad {
  OpId load;
  bool is_certain = true;
  int distance = 0;
  OpId variable{};
  OpId present{};  // Its value in this trip of the loop.
};

class LoopPipeliner {
 public:
  LoopPipeliner(const Lowering& lowering, const Users& users, OpId loop, const ThreadGroup& group)
      : lowering_(lowering), users_(users), loop_(loop), group_(group) {}

  void pipeline() {
    // An inner loop of products has a better use for shared memory.
    const auto multiplies_in_loop = [&](OpId id) {
      return is_loop(kernel_[id].kind) && contains(kernel_, kernel_[id].body(), OpKind::Mma);
    };
    if (contains(kernel_, body(), multiplies_in_loop)) return;
    walk(kernel_, body(), [&](OpId id) {
      if (kernel_[id].kind == OpKind::Mma) mmas_.push_back(id);
    });
    for (const Prefetch& prefetch : choose_prefetches(lowering_, nesting_, users_, ahead_, loop_, group_)) {
      if (prefetch.way == Prefetch::Way::Registers) {
        early_.push_back({prefetch.load, prefetch.is_certain});
      } else {
        give_room(prefetch);
      }
    }
    if (prefetches_.empty()) return;
    choose_schedule();
    find_early_indices();
    Region& region = nesting_.region(loop_);
    take_fixed_operands(region);
    const size_t position = position_of(region, loop_);
    std::erase(region, loop_);
    insert_at(kernel_, region, position, kernel_[loop_].span, [&](Builder& b) { write(b); });
  }

 private:
  Region& body() const { return kernel_[loop_].body(); }
  const Op& source_of(const Prefetch& prefetch) const { return box_of(kernel_, kernel_[prefetch.load]); }

  void give_room(const Prefetch& prefetch) {
    const Op& op = kernel_[prefetch.load];
    const int64_t bytes = int64_t{element_count(op.shape)} * size_of(op.type);
    const int64_t alignment = bytes >= kOperandAlignment ? kOperandAlignment : kTensorAlignment;
    const int64_t offset = offsets_[prefetch.load] = round_up(slot_bytes_, alignment);
    slot_bytes_ = offset + round_up(bytes, alignment);
    prefetches_.push_back(prefetch);
  }

  // Operands that are loaded before the loop move after the first copies, so that all are in flight together.
  void take_fixed_operands(Region& region) {
    const auto serves_only_loop = [&](OpId id) {
      const auto is_taken = [&](OpId user) {
        return nesting_.is_inside(user, loop_) || std::ranges::count(fixed_, user) > 0;
      };
      return users_.contains(id) && std::ranges::all_of(users_.at(id), is_taken);
    };
    for (const OpId mma : mmas_) {
      for (OpId tile : {mma_parts(kernel_[mma]).a, mma_parts(kernel_[mma]).b}) {
        const size_t before = fixed_.size();
        for (; std::ranges::count(region, tile) > 0 && serves_only_loop(tile);
             tile = kernel_[tile].operand()) {
          fixed_.insert(fixed_.begin(), tile);
          if (kernel_[tile].kind != OpKind::Permute && kernel_[tile].kind != OpKind::Reshape) break;
        }
        const Op& source = kernel_[tile];
        const bool is_constant =
            source.kind == OpKind::LoadTile && can_be_copied(kernel_, source) &&
            !is_written(kernel_, kernel_.body, storage_under(kernel_, source.operands.front()));
        if (!is_constant || fixed_.empty() || fixed_.front() != tile)
          fixed_.erase(fixed_.begin(), fixed_.end() - static_cast<ptrdiff_t>(before));
        std::erase_if(region, [&](OpId id) { return std::ranges::count(fixed_, id) > 0; });
      }
    }
  }

  // Otherwise each trip would wait for them before it could start its copies.
  void find_early_indices() {
    for (const bool is_certain : {true, false}) {
      std::vector<OpId> positions;
      for (const Prefetch& prefetch : prefetches_) {
        if (prefetch.is_certain == is_certain) append(positions, kernel_[prefetch.load].operands);
      }
      for (const OpId load : depth_ > 1 ? ahead_.loads_behind(std::move(positions)) : std::set<OpId>{})
        early_.push_back({load, is_certain, depth_ - 1});
    }
  }

  // Whether nothing in the loop looks at a sum, so that a product can stay in flight into the next trip.
  bool only_accumulates() const {
    return std::ranges::all_of(mmas_, [&](OpId mma) {
      const auto found = users_.find(mma);
      return found != users_.end() && std::ranges::all_of(found->second, [&](OpId user) {
               const Op& op = kernel_[user];
               return op.kind == OpKind::Set || (op.kind == OpKind::Mma && mma_parts(op).accumulator == mma);
             });
    });
  }

  int useful_depth() const {
    const int threads = kernel_.plan.threads;
    int registers = kOtherRegisters;
    for (const OpId mma : mmas_) registers += element_count(kernel_[mma].shape) / group_.threads;
    const int64_t bytes = slot_bytes_ * (threads / group_.threads);
    const auto slots_within = [&](int64_t room) {
      return static_cast<int>((room - kOtherSharedBytes - kernel_.plan.shared_bytes) / bytes);
    };
    int depth = slots_within(lowering_.target.shared_bytes);
    // A second resident block hides more than a longer ring does.
    const int shared_by_two = slots_within((lowering_.target.shared_bytes + kOtherSharedBytes / 2) / 2);
    if (blocks_by_registers(threads, registers) >= 2 && shared_by_two >= kLeastGoodDepth)
      depth = shared_by_two;
    depth = std::min(depth, bytes <= kSmallSlotBytes ? kUsefulDepthOfSmallSlots : kUsefulDepth);
    if (const std::optional<Wide> trips = constant_trips(kernel_, CountedLoop(kernel_[loop_])))
      depth = static_cast<int>(std::min<Wide>(depth, *trips));
    return std::clamp(depth, 1, lowering_.allowance.deepest_ring);
  }

  void choose_schedule() {
    depth_ = useful_depth();
    consumes_first_ = depth_ >= kLeastGoodDepth && only_accumulates();
    const bool is_counted = std::ranges::any_of(prefetches_, &Prefetch::is_certain);
    may_lag_ = consumes_first_ && is_counted && lowering_.target.has_wgmma();
    // Where only a jump shows the last trip, threads may disagree about the count, which then decides no
    // control.
    const auto suits_tma = [&](const Prefetch& prefetch) {
      return kernel_[prefetch.load].kind == OpKind::LoadTile &&
             suits_tensor_load(lowering_, source_of(prefetch));
    };
    runs_past_end_ = !is_counted || (!may_lag_ && std::ranges::none_of(prefetches_, suits_tma));
  }

  void write(Builder& b) {
    const OpId leaving = b.variable("leaving", b.i32(0));
    b.branch(ahead_.add_is_entered(b), [&] {
      add_uniform_gap(b);
      b.within(b.add(OpKind::Block), [&] { write_ring(b, leaving); });
      add_uniform_gap(b);
    });
    for (size_t i = 0; i < targets_.size(); i++) {
      if (targets_[i] != loop_) b.when(b.equals(b.get(leaving), i + 1), [&] { b.exit(targets_[i]); });
    }
  }

  void write_ring(Builder& b, OpId leaving) {
    const std::string name = "the prefetched operands of `mma`";
    const OpId storage = b.add(OpKind::Shared, Type::Void, {},
                               StorageInfo{.name = name, .bytes = slot_bytes_ * depth_, .internal = true});
    ring_ =
        b.add(OpKind::Pipeline, Type::Void, {storage},
              PipelineInfo{.name = name, .depth = depth_, .slot_bytes = slot_bytes_, .may_lag = may_lag_});
    last_ = ahead_.add_last_trip(b);
    ahead_.add_starts(b);
    const Type type = kernel_[last_].type;
    const OpId first = b.integer(type, 0);

    if (depth_ > 1) {
      add_rolled_loop(b, b.i32(0), b.i32(depth_ - 1), 1,
                      [&](OpId distance) { produce(b, first, b.convert(distance, type)); });
    }
    for (EarlyLoad& early : early_) {
      const OpId value = load_early(b, early, first, early.distance);
      early.variable = b.shaped(OpKind::Var, b[value].type, b[value].shape, {value}, Named{"loaded early"});
    }
    b.append(fixed_);
    const OpId trip = b.variable("trip", first);
    b.append({loop_});

    Region original = std::exchange(body(), {});
    b.within(body(), [&] {
      Registers coming;
      for (EarlyLoad& early : early_) {
        const Op& variable = b[early.variable];
        early.present = b.shaped(OpKind::Get, variable.type, variable.shape, {early.variable});
        coming.push_back(load_early(b, early, b.get(trip), early.distance + 1));
      }
      const auto produce_ahead = [&] { produce(b, b.get(trip), b.integer(type, depth_ - 1)); };
      if (!consumes_first_) produce_ahead();
      const OpId consume = b.add(OpKind::Consume, Type::Void, {ring_}, ConsumeInfo{});
      if (consumes_first_) produce_ahead();
      if (!exits_.empty()) b.when(b.binary(OpKind::Ne, b.get(leaving), 0), [&] { b.exit(loop_); });
      for (size_t i = 0; i < early_.size(); i++) b.set(early_[i].variable, coming[i]);
      b.set(trip, b.plus(b.get(trip), 1));
      read_slot(kernel_[consume].body(), original, leaving);
    });
    if (depth_ > 1 && runs_past_end_) {
      add_rolled_loop(b, b.i32(0), b.i32(depth_ - 1), 1,
                      [&](OpId) { b.add(OpKind::Consume, Type::Void, {ring_}, ConsumeInfo{}); });
    }
  }

  // Whether the loop has a trip that far after another, and the number of that one or else of the last.
  std::pair<OpId, OpId> trip_after(Builder& b, OpId trip, OpId distance) const {
    const OpId exists = b.binary(OpKind::Le, distance, b.binary(OpKind::Sub, last_, trip));
    return {exists, b.select(exists, b.plus(trip, distance), last_)};
  }

  OpId load_early(Builder& b, const EarlyLoad& early, OpId trip, int distance) const {
    const OpId number = trip_after(b, trip, b.integer(b[trip].type, distance)).second;
    return LookAhead::Trip(ahead_, b, number, early.is_certain)(early.load);
  }

  // Past the last trip it copies nothing, or else zeros, which keeps a branch out of the loop.
  void produce(Builder& b, OpId trip, OpId distance) {
    const auto [exists, number] = trip_after(b, trip, distance);
    b.when(runs_past_end_ ? b.boolean(true) : exists, [&] {
      const OpId later = runs_past_end_ ? number : b.plus(trip, distance);
      b.within(b.add(OpKind::Produce, Type::Void, {ring_}), [&] {
        const OpId slot = b.add(OpKind::Slot, Type::Void, {ring_});
        LookAhead::Trip certain(ahead_, b, later, true);
        LookAhead::Trip uncertain(ahead_, b, later, false);
        for (const EarlyLoad& early : early_) {
          if (early.present && early.distance > 0)
            (early.is_certain ? certain : uncertain).take_as_known(early.load, early.present);
        }
        for (const Prefetch& prefetch : prefetches_)
          add_copy(b, slot, prefetch, prefetch.is_certain ? certain : uncertain, exists);
      });
    });
  }

  void add_copy(Builder& b, OpId slot, const Prefetch& prefetch, LookAhead::Trip& value_of,
                OpId exists) const {
    const Op& load = kernel_[prefetch.load];
    std::vector<OpId> parts = source_of(prefetch).operands;
    for (OpId& part : parts) part = value_of(part);
    const OpId own_guard = value_of(box_parts(kernel_, source_of(prefetch)).guard);
    OpId guard = runs_past_end_ ? b.both(own_guard, exists) : own_guard;
    for (const auto& [condition, wanted] : prefetch.conditions)
      guard = b.both(guard, b.equals(value_of(condition), wanted ? 1 : 0));
    std::ranges::replace(parts, own_guard, guard);
    const OpId source = b.shaped(OpKind::Box, Type::Void, source_of(prefetch).shape, std::move(parts));
    const Registers offsets = mapped(tile_access_parts(kernel_, load).offsets, std::ref(value_of));
    add_copy_for(b, load, add_slot_box(b, slot, prefetch), source, offsets);
  }

  OpId add_slot_box(Builder& b, OpId slot, const Prefetch& prefetch) const {
    const Op& load = kernel_[prefetch.load];
    const Shape shape = {element_count(load.shape) / load.shape.back(), load.shape.back()};
    const ArrayInfo info{.name = "a tile of " + array_info(kernel_, source_of(prefetch)).name,
                         .element = load.type,
                         .rank = 2,
                         .offset = offsets_.at(prefetch.load)};
    return add_corner_box(b, add_matrix(b, slot, info, shape.front(), shape.back()), shape);
  }

  // The load keeps its id, so its users stay as they are.
  void load_from_slot(Region& original, OpId id, OpId box) {
    insert_before_each(kernel_, original, Operands(&id, 1), [&](Builder& b) {
      Op& load = kernel_[id];
      const OpId fill = b.zero(load.type);
      const bool is_matrix = load.shape == b[box].shape;
      load.operands = {box, fill};
      load.kind = OpKind::LoadTile;
      load.attribute = AccessInfo{};
      if (is_matrix) return;
      load.operands = {b.shaped(OpKind::LoadTile, load.type, b[box].shape, load.operands, AccessInfo{})};
      load.kind = OpKind::Reshape;
      load.attribute = {};
    });
  }

  void read_slot(Region& consumed, Region& original, OpId leaving) {
    Builder b(kernel_, consumed, kernel_[loop_].span);
    const OpId slot = b.add(OpKind::Slot, Type::Void, {ring_});
    std::vector<OpId> replaced;
    for (const Prefetch& prefetch : prefetches_) {
      const OpId box = add_slot_box(b, slot, prefetch);
      if (prefetch.way == Prefetch::Way::Slot) {
        load_from_slot(original, prefetch.load, box);
        continue;
      }
      for (OpId step = prefetch.tile; step != prefetch.load;)
        replaced.push_back(step = kernel_[step].operand());
      read_as_box(prefetch.tile, box, false, replaced);
    }
    Replacements at_hand;
    for (const EarlyLoad& early : early_) {
      if (early.distance == 0) at_hand[early.load] = early.present;
    }
    walk(kernel_, original, [&](OpId id) { replace_operands(kernel_[id], at_hand); });
    erase_ops(kernel_, original, [&](OpId id) { return std::ranges::count(replaced, id) != 0; });
    if (exits_.empty()) return b.append(original);
    // No jump may leave a Consume, so each notes where it was going, and goes on once the ring is empty.
    const OpId block = b.add(OpKind::Block);
    for (const OpId exit : exits_) {
      targets_.push_back(std::exchange(kernel_[exit].info<ExitInfo>().target, block));
      insert_before_each(kernel_, original, Operands(&exit, 1),
                         [&](Builder& before) { before.set(leaving, before.i32(targets_.size())); });
    }
    kernel_[block].body() = std::move(original);
  }

  void read_as_box(OpId tile, OpId box, bool transposed, std::vector<OpId>& replaced) {
    replaced.push_back(tile);
    for (const OpId user : users_.at(tile)) {
      Op& op = kernel_[user];
      if (op.kind == OpKind::Permute) {
        read_as_box(user, box, transposed != (op.info<AxisOrder>().axes[0] == 1), replaced);
        continue;
      }
      if (mma_parts(op).a == tile) op.info<MmaInfo>().a_transposed = transposed;
      if (mma_parts(op).b == tile) op.info<MmaInfo>().b_transposed = transposed;
      std::ranges::replace(op.operands, tile, box);
    }
  }

  const Lowering& lowering_;
  Function& kernel_ = lowering_.kernel;
  Nesting nesting_{kernel_};
  const Users& users_;
  OpId loop_;
  ThreadGroup group_;
  LookAhead ahead_{kernel_, nesting_, loop_};
  std::vector<OpId> exits_ = exits_from(kernel_, body());
  std::vector<OpId> targets_;  // Of each of those.
  std::vector<OpId> mmas_;
  std::vector<Prefetch> prefetches_;  // Those that go through the ring.
  std::map<OpId, int64_t> offsets_;   // Of each of their loads, in the slot.
  int64_t slot_bytes_ = 0;
  std::vector<EarlyLoad> early_;
  Region fixed_;

  int depth_ = 1;
  bool consumes_first_ = false;
  bool may_lag_ = false;
  bool runs_past_end_ = false;

  OpId ring_;
  OpId last_;  // The number of the last trip.
};

}  // namespace

void pipeline_loops(const Lowering& lowering) {
  Function& kernel = lowering.kernel;
  if (!contains(kernel, kernel.body, OpKind::Mma)) return;
  remove_dead_code(lowering);
  const Users users = users_of(kernel);
  std::vector<std::pair<OpId, ThreadGroup>> loops;
  walk_groups(kernel, [&](OpId id, const ThreadGroup& group) {
    if (kernel[id].kind == OpKind::For && contains(kernel, kernel[id].body(), OpKind::Mma))
      loops.emplace_back(id, group);
  });
  for (const auto& [loop, group] : loops) LoopPipeliner(lowering, users, loop, group).pipeline();
  remove_dead_code(lowering);
}

}  // namespace safecuda::codegen
