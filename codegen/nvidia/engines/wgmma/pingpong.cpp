// Warpgroups pass a turn round, and only the one that has it starts wgmmas.
//
// A turn is a straight run of code in which no slot is handed on and the group does not meet. So whatever its
// holder waits for needs nothing more from the other warpgroups, which have reached the start of that turn.
#include <algorithm>
#include <unordered_set>
#include <utility>

#include "codegen/nvidia/engines/wgmma/steps.h"
#include "codegen/passes/rewrite.h"
#include "codegen/passes/shorthand.h"

namespace safecuda::codegen {
namespace {

constexpr int kMostBarriers = 12;

// What the turns of one loop share.
struct Rotation {
  OpId my_barrier;
  OpId next_barrier;
  OpId is_first;   // Whether it is the group's first warpgroup.
  OpId must_wait;  // A Var: false only for the first turn of all.
};

class Staggerer {
 public:
  Staggerer(Function& kernel, const AsyncProducts& in_flight, WarpgroupNumbers& numbers)
      : kernel_(kernel), in_flight_(in_flight), numbers_(numbers) {}

  void stagger() {
    rewrite_ops(kernel_, [&](Builder& b, OpId id, const ThreadGroup& group) {
      if (!plan_turns(id, group)) return id;
      const Rotation rotation = begin_rotation(b, group);
      add_turns(kernel_[id].body(), rotation);
      rotations_.emplace(id, rotation);
      return id;
    });
    if (rotations_.empty()) return;
    // The first warpgroup takes the turn that the last one passed on, so that no arrival is left over.
    const auto end = [&](Builder& b, OpId loop) {
      if (const auto rotation = rotations_.find(loop); rotation != rotations_.end())
        await_turn(b, rotation->second, b.both(rotation->second.is_first, b.get(rotation->second.must_wait)));
    };
    surround_ops(kernel_, kernel_.body, [](Builder&, OpId) {}, end);
    erase_ops(kernel_, kernel_.body, [&](OpId id) { return unwanted_gaps_.contains(id); });
  }

 private:
  int block_warpgroups() const { return kernel_.plan.threads / kWarpgroupSize; }

  bool plan_turns(OpId id, const ThreadGroup& group) {
    const auto* loop = std::get_if<LoopInfo>(&kernel_[id].attribute);
    if (loop == nullptr || !loop->pingpong || group.threads <= kWarpgroupSize) return false;
    const auto leaves = [&](OpId exit) { return kernel_[exit].info<ExitInfo>().target != id; };
    if (std::ranges::any_of(exits_from(kernel_, kernel_[id].body()), leaves)) return false;
    if (!first_barriers_.contains(group.invoke) &&
        kernel_.plan.reserved_barriers + block_warpgroups() > kMostBarriers)
      return false;
    takers_.clear();
    passers_.clear();
    scan(kernel_[id].body());
    close_turn();
    return !takers_.empty();
  }

  static bool suits_a_turn(const Op& op) {
    using enum OpKind;
    return effect_of(op.kind) == Effect::Pure || op.kind == Var || op.kind == Get || op.kind == Set ||
           op.kind == Array || op.kind == Box || op.kind == Slot || op.kind == Map || op.kind == Join;
  }

  void close_turn() {
    trailing_gaps_.clear();
    if (last_) passers_.insert(std::exchange(last_, {}));
  }

  void scan(const Region& region) {
    for (const OpId id : region) {
      Op& op = kernel_[id];
      if (const auto async = in_flight_.find(id); async != in_flight_.end()) {
        if (!last_) takers_.insert(id);
        unwanted_gaps_.merge(trailing_gaps_);
        last_ = async->second.output;
      } else if (op.kind == OpKind::Gap) {
        if (last_) trailing_gaps_.insert(id);
      } else if (op.kind == OpKind::Consume) {
        // A ring whose slots are kept is sure to use mbarriers. At any other, the group may meet.
        const bool keeps_slot = op.info<ConsumeInfo>().keeps_slot;
        if (!keeps_slot) close_turn();
        scan(op.body());
        if (!keeps_slot) close_turn();
      } else if (!suits_a_turn(op)) {
        close_turn();
        scan_inside(op);
      }
    }
  }

  void scan_inside(Op& op) {
    if (op.kind == OpKind::Invoke) return;
    if (auto* loop = std::get_if<LoopInfo>(&op.attribute)) loop->pingpong = false;
    for (const Region& inner : op.regions) {
      scan(inner);
      close_turn();
    }
  }

  // Each warpgroup of the block waits at a barrier of its own, and at another in another Invoke, whose groups
  // may overlap these.
  Rotation begin_rotation(Builder& b, const ThreadGroup& group) {
    int& reserved = kernel_.plan.reserved_barriers;
    if (first_barriers_.emplace(group.invoke, kNamedBarriers - 1 - reserved).second)
      reserved += block_warpgroups();
    const int first_barrier = first_barriers_.at(group.invoke);
    const int warpgroups = group.threads / kWarpgroupSize;
    const OpId number = warpgroup_number(kernel_, numbers_, group);
    const OpId start = group.invoke ? invoke_parts(kernel_[group.invoke]).first : b.i32(0);
    const OpId base =
        b.binary(OpKind::Sub, b.i32(first_barrier), b.binary(OpKind::Div, start, kWarpgroupSize));
    const OpId is_first = b.binary(OpKind::Eq, number, 0);
    return {b.binary(OpKind::Sub, base, number),
            b.binary(OpKind::Sub, base, digit_of(b, b.plus(number, 1), 1, warpgroups)), is_first,
            b.variable("waits for its turn", b.negation(is_first))};
  }

  static void await_turn(Builder& b, const Rotation& rotation, OpId condition) {
    b.branch(condition, [&] { issue(b, Instruction::NamedSync, {rotation.my_barrier}, 2 * kWarpgroupSize); });
  }

  void add_turns(Region& region, const Rotation& rotation) {
    const auto take = [&](Builder& b, OpId id) {
      if (!takers_.contains(id)) return;
      await_turn(b, rotation, b.get(rotation.must_wait));
      b.set(rotation.must_wait, b.boolean(true));
    };
    surround_ops(kernel_, region, take, [&](Builder& b, OpId id) {
      if (passers_.contains(id))
        issue(b, Instruction::NamedArrive, {rotation.next_barrier}, 2 * kWarpgroupSize);
    });
  }

  Function& kernel_;
  const AsyncProducts& in_flight_;
  WarpgroupNumbers& numbers_;

  std::unordered_map<OpId, int> first_barriers_;  // By Invoke.
  std::unordered_map<OpId, Rotation> rotations_;
  // For the loop at hand: the Mmas that start a turn, the Sets that end one, and the last of the open turn.
  std::unordered_set<OpId> takers_;
  std::unordered_set<OpId> passers_;
  OpId last_;
  // A Gap may become a barrier, so none stays between the Mmas of a turn.
  std::unordered_set<OpId> trailing_gaps_;
  std::unordered_set<OpId> unwanted_gaps_;
};

}  // namespace

void stagger_warpgroups(Function& kernel, const AsyncProducts& in_flight, WarpgroupNumbers& numbers) {
  Staggerer(kernel, in_flight, numbers).stagger();
}

}  // namespace safecuda::codegen
