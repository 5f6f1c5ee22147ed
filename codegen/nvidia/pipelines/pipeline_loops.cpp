// Turns the loads that feed the Mmas of a loop into Copies through a ring, some trips ahead.
//
//   if (the loop is entered) {
//     for (the first depth - 1 trips) produce { copies }
//     for (each trip) { consume { the body }; produce { the copies of a later trip } }
//     consume what is left
//   }
#include <algorithm>
#include <ranges>
#include <utility>

#include "codegen/analysis/integers.h"
#include "codegen/nvidia/instructions.h"
#include "codegen/nvidia/pipelines/copies.h"
#include "codegen/nvidia/pipelines/look_ahead.h"
#include "codegen/nvidia/pipelines/passes.h"
#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"
#include "codegen/passes/scratch.h"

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

// A load that goes through the ring.
struct Prefetch {
  OpId load;
  std::vector<std::pair<OpId, bool>> conditions;  // Of the Ifs around it, with the value that leads to it.
  bool is_certain = true;                         // Every trip of the count makes it.
  int64_t offset = 0;                             // In the slot.
};

class LoopPipeliner {
 public:
  LoopPipeliner(const Lowering& lowering, const Users& users, OpId loop, const ThreadGroup& group)
      : lowering_(lowering), users_(users), loop_(loop), group_(group) {}

  void pipeline() {
    if (!suits()) return;
    walk(kernel_, body(), [&](OpId id) {
      if (kernel_[id].kind == OpKind::Mma) mmas_.push_back(id);
      if (kernel_[id].kind == OpKind::LoadTile) consider(id);
    });
    if (prefetches_.empty()) return;
    choose_schedule();
    Region& region = nesting_.region(loop_);
    const size_t position = position_of(region, loop_);
    std::erase(region, loop_);
    insert_at(kernel_, region, position, kernel_[loop_].span, [&](Builder& b) { write(b); });
  }

 private:
  Region& body() const { return kernel_[loop_].body(); }
  const Op& source_of(const Prefetch& prefetch) const { return box_of(kernel_, kernel_[prefetch.load]); }

  bool suits() const {
    // An inner loop of products has a better use for shared memory.
    const auto multiplies_in_loop = [&](OpId id) {
      return is_loop(kernel_[id].kind) && contains(kernel_, kernel_[id].body(), OpKind::Mma);
    };
    return has_positive_step(kernel_, kernel_[loop_]) && group_.is_made_of(kWarpSize) &&
           !contains(kernel_, body(), multiplies_in_loop) &&
           std::ranges::all_of(exits_, [&](OpId exit) { return nesting_.scope(exit) == group_.invoke; });
  }

  bool only_feeds_mmas(OpId tile) const {
    const auto found = users_.find(tile);
    return found != users_.end() && std::ranges::all_of(found->second, [&](OpId user) {
             const Op& op = kernel_[user];
             return op.kind == OpKind::Mma ? mma_parts(op).accumulator != tile
                                           : op.kind == OpKind::Permute && only_feeds_mmas(user);
           });
  }

  void consider(OpId load) {
    const Op& op = kernel_[load];
    const TileAccessParts parts = tile_access_parts(kernel_, op);
    const OpId storage = storage_under(kernel_, parts.box);
    const std::optional<Scalar> fill = constant_of(kernel_, parts.value);
    if (!fill || fill->bits != 0 || kernel_[storage].kind != OpKind::Buffer || op.info<AccessInfo>().unsafe ||
        nesting_.scope(load) != group_.invoke || !only_feeds_mmas(load) ||
        may_change_during(kernel_, body(), storage))
      return;
    Prefetch prefetch = {.load = load, .conditions = {}, .is_certain = is_certain(load)};
    for (OpId inner = load; nesting_.parent(inner) != loop_; inner = nesting_.parent(inner)) {
      const Op& outer = kernel_[nesting_.parent(inner)];
      if (outer.kind == OpKind::Invoke) prefetch.conditions.emplace_back(invoke_parts(outer).member, true);
      if (outer.kind == OpKind::If)
        prefetch.conditions.emplace_back(outer.operand(), &nesting_.region(inner) == &outer.body());
    }
    const auto can_compute = [&](OpId value) { return ahead_.can_compute(value, prefetch.is_certain); };
    if (!can_compute(parts.box) ||
        !std::ranges::all_of(prefetch.conditions, can_compute, &std::pair<OpId, bool>::first))
      return;
    // A trip that would not have made the load must be harmless wherever its box lies.
    if (!prefetch.is_certain &&
        (!is_whole_array(source_of(prefetch)) || is_written(kernel_, kernel_.body, storage) || !is_uniform()))
      return;
    const int64_t bytes = int64_t{element_count(op.shape)} * size_of(op.type);
    const int64_t alignment = bytes >= kOperandAlignment ? kOperandAlignment : kTensorAlignment;
    prefetch.offset = round_up(slot_bytes_, alignment);
    slot_bytes_ = prefetch.offset + round_up(bytes, alignment);
    prefetches_.push_back(std::move(prefetch));
  }

  bool is_certain(OpId load) const {
    return exits_.empty() && !contains(kernel_, body(), [&](OpId id) {
             const Op& op = kernel_[id];
             if (op.kind == OpKind::Exit) return nesting_.is_inside(load, op.info<ExitInfo>().target);
             const bool may_skip = op.kind == OpKind::If || (op.kind == OpKind::Invoke &&
                                                             !constant_of(kernel_, invoke_parts(op).member));
             const bool may_not_end =
                 is_loop(op.kind) && (op.kind == OpKind::Loop || !has_positive_step(kernel_, op));
             return may_not_end || (may_skip && nesting_.is_inside(load, id));
           });
  }

  // Whether the group makes each trip, and leaves, as one. A load that every trip makes shows that by itself.
  bool is_uniform() const {
    const Region* start = &body();
    while (!start->empty() && kernel_[start->front()].kind == OpKind::Block)
      start = kernel_[start->front()].regions.data();
    const auto is_mark = [&](OpId id) {
      return kernel_[id].kind == OpKind::Gap || !kernel_[id].regions.empty();
    };
    const auto starts_at_gap = [&](auto&& ops) {
      const auto mark = std::ranges::find_if(ops, is_mark);
      return mark != ops.end() && kernel_[*mark].kind == OpKind::Gap;
    };
    return starts_at_gap(*start) && std::ranges::all_of(exits_, [&](OpId exit) {
             const Region& region = nesting_.region(exit);
             return starts_at_gap(std::span(region).first(position_of(region, exit)) | std::views::reverse);
           });
  }

  bool is_whole_array(const Op& box) const {
    const BoxParts parts = box_parts(kernel_, box);
    const auto is_zero = [&](OpId low) { return constant_integer(kernel_, low) == 0; };
    const auto are_same = [&](OpId high, OpId extent) { return are_equal(kernel_, high, extent); };
    return std::ranges::all_of(parts.low, is_zero) &&
           std::ranges::equal(parts.high, array_parts(kernel_[parts.array]).extents, are_same);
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
      return suits_tensor_load(lowering_, source_of(prefetch));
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
    const OpId trip = b.variable("trip", first);
    b.append({loop_});

    Region original = std::exchange(body(), {});
    b.within(body(), [&] {
      const auto produce_ahead = [&] { produce(b, b.get(trip), b.integer(type, depth_ - 1)); };
      if (!consumes_first_) produce_ahead();
      const OpId consume = b.add(OpKind::Consume, Type::Void, {ring_}, ConsumeInfo{});
      if (consumes_first_) produce_ahead();
      if (!exits_.empty()) b.when(b.binary(OpKind::Ne, b.get(leaving), 0), [&] { b.exit(loop_); });
      b.set(trip, b.plus(b.get(trip), 1));
      read_slot(kernel_[consume].body(), original, leaving);
    });
    if (depth_ > 1 && runs_past_end_) {
      add_rolled_loop(b, b.i32(0), b.i32(depth_ - 1), 1,
                      [&](OpId) { b.add(OpKind::Consume, Type::Void, {ring_}, ConsumeInfo{}); });
    }
  }

  // Past the last trip it copies nothing, or else zeros, which keeps a branch out of the loop.
  void produce(Builder& b, OpId trip, OpId distance) {
    const OpId exists = b.binary(OpKind::Le, distance, b.binary(OpKind::Sub, last_, trip));
    b.when(runs_past_end_ ? b.boolean(true) : exists, [&] {
      const OpId later = b.plus(trip, distance);
      const OpId number = runs_past_end_ ? b.select(exists, later, trip) : later;
      b.within(b.add(OpKind::Produce, Type::Void, {ring_}), [&] {
        const OpId slot = b.add(OpKind::Slot, Type::Void, {ring_});
        for (const Prefetch& prefetch : prefetches_) {
          LookAhead::Trip value_of(ahead_, b, number, prefetch.is_certain);
          std::vector<OpId> parts = source_of(prefetch).operands;
          for (OpId& part : parts) part = value_of(part);
          const OpId own_guard = value_of(box_parts(kernel_, source_of(prefetch)).guard);
          OpId guard = runs_past_end_ ? b.both(own_guard, exists) : own_guard;
          for (const auto& [condition, wanted] : prefetch.conditions)
            guard = b.both(guard, b.equals(value_of(condition), wanted ? 1 : 0));
          std::ranges::replace(parts, own_guard, guard);
          const OpId source = b.shaped(OpKind::Box, Type::Void, source_of(prefetch).shape, std::move(parts));
          const auto& access = kernel_[prefetch.load].info<AccessInfo>();
          const OpId copy = b.add(OpKind::Copy, Type::Void, {add_slot_box(b, slot, prefetch), source},
                                  CopyInfo{.view = access.view, .streaming = access.streaming});
          kernel_[copy].span = kernel_[prefetch.load].span;
        }
      });
    });
  }

  OpId add_slot_box(Builder& b, OpId slot, const Prefetch& prefetch) const {
    const Op& load = kernel_[prefetch.load];
    const std::string& name = array_info(kernel_, source_of(prefetch)).name;
    const OpId array = add_matrix(
        b, slot, {.name = "a tile of " + name, .element = load.type, .rank = 2, .offset = prefetch.offset},
        load.shape[0], load.shape[1]);
    return add_corner_box(b, array, load.shape);
  }

  void read_slot(Region& consumed, Region& original, OpId leaving) {
    Builder b(kernel_, consumed, kernel_[loop_].span);
    const OpId slot = b.add(OpKind::Slot, Type::Void, {ring_});
    std::vector<OpId> replaced;
    for (const Prefetch& prefetch : prefetches_)
      read_as_box(prefetch.load, add_slot_box(b, slot, prefetch), false, replaced);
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
  std::vector<Prefetch> prefetches_;
  int64_t slot_bytes_ = 0;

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
  if (lowering.is_short_of_memory() || !contains(kernel, kernel.body, OpKind::Mma)) return;
  remove_dead_code(lowering);
  const Users users = users_of(kernel);
  std::vector<std::pair<OpId, ThreadGroup>> loops;
  walk_groups(kernel, [&](OpId id, const ThreadGroup& group) {
    if (kernel[id].kind == OpKind::For && contains(kernel, kernel[id].body(), OpKind::Mma))
      loops.emplace_back(id, group);
  });
  for (const auto& [loop, group] : loops) LoopPipeliner(lowering, users, loop, group).pipeline();
}

}  // namespace safecuda::codegen
