// Warpgroups pass a turn round, and only the one that has it starts wgmmas.
//
// A turn is a straight run of code in which no slot is handed on and the group does not meet. So whatever its
// holder waits for needs nothing more from the other warpgroups, which have reached the start of that turn.
#include <algorithm>
#include <utility>

#include "codegen/mma/in_flight.h"
#include "codegen/mma/numbers.h"
#include "codegen/mma/operands.h"
#include "codegen/passes/rewrite.h"
#include "ir/nvidia/machine.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

constexpr int kMostBarriers = 12;

// What the turns of one loop share.
struct Round {
  OpId my_barrier;
  OpId next_barrier;
  OpId is_first;   // Whether it is the group's first warpgroup.
  OpId must_wait;  // A Var: false only for the first turn of all.
};

class Staggerer {
 public:
  Staggerer(Function& kernel, const Flights& flights, WarpgroupNumbers& numbers)
      : kernel_(kernel), flights_(flights), numbers_(numbers) {}

  void stagger() {
    rewrite_ops(kernel_, [&](Builder& builder, OpId id, const Group& group) {
      if (!plan_turns(id, group)) return id;
      const Round round = begin_round(Writer(builder), group);
      add_turns(kernel_[id].regions[0], round);
      rounds_.emplace(id, round);
      return id;
    });
    if (rounds_.empty()) return;

    end_rounds(kernel_.body);
    erase_ops(kernel_, kernel_.body, [&](OpId id) { return unwanted_gaps_.contains(id); });
  }

 private:
  int block_warpgroups() const { return kernel_.plan.threads / kWarpgroupSize; }

  bool plan_turns(OpId id, const Group& group) {
    const auto* loop = std::get_if<LoopInfo>(&kernel_[id].attribute);
    if (loop == nullptr || !loop->pingpong || group.threads <= kWarpgroupSize) return false;
    const auto leaves = [&](OpId exit) { return kernel_[exit].info<ExitInfo>().target != id; };
    if (std::ranges::any_of(exits_from(kernel_, kernel_[id].regions[0]), leaves)) return false;
    if (!first_barriers_.contains(group.invoke) &&
        kernel_.plan.reserved_barriers + block_warpgroups() > kMostBarriers)
      return false;
    takers_.clear();
    passers_.clear();
    scan(kernel_[id].regions[0]);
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
      if (const auto flight = flights_.find(id); flight != flights_.end()) {
        if (!last_) takers_.insert(id);
        unwanted_gaps_.merge(trailing_gaps_);
        last_ = flight->second.output;
      } else if (op.kind == OpKind::Gap) {
        if (last_) trailing_gaps_.insert(id);
      } else if (op.kind == OpKind::Consume) {
        // A ring whose slots are kept is sure to use mbarriers. At any other, the group may meet.
        const bool keeps_slot = op.info<ConsumeInfo>().keeps_slot;
        if (!keeps_slot) close_turn();
        scan(op.regions[0]);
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
  Round begin_round(Writer builder, const Group& group) {
    int& reserved = kernel_.plan.reserved_barriers;
    if (first_barriers_.emplace(group.invoke, kNamedBarriers - 1 - reserved).second)
      reserved += block_warpgroups();
    const int first_barrier = first_barriers_.at(group.invoke);
    const int warpgroups = group.threads / kWarpgroupSize;
    const OpId number = numbers_.in(group);
    const OpId start = group.invoke ? kernel_[group.invoke].operands[1] : builder.integer(Type::I32, 0);
    const OpId base = builder.binary(OpKind::Sub, builder.integer(Type::I32, first_barrier),
                                     builder.binary(OpKind::Div, start, kWarpgroupSize));
    const OpId is_first = builder.binary(OpKind::Eq, number, 0);
    return {builder.binary(OpKind::Sub, base, number),
            builder.binary(OpKind::Sub, base, digit_of(builder, builder.plus(number, 1), 1, warpgroups)),
            is_first,
            builder.add(OpKind::Var, Type::Bool, {builder.primitive(OpKind::Not, Type::Bool, {is_first})},
                        Named{"waits for its turn"})};
  }

  static void add_meeting(Builder& builder, Instruction instruction, OpId barrier) {
    add_instruction(builder, {.instruction = instruction, .count = 2 * kWarpgroupSize}, {barrier});
  }

  static void await_turn(Builder& builder, const Round& round, OpId condition) {
    builder.within(builder.add(OpKind::If, Type::Void, {condition}), 0,
                   [&] { add_meeting(builder, Instruction::NamedSync, round.my_barrier); });
  }

  void add_turns(Region& region, const Round& round) {
    Builder builder(kernel_, region);
    for (const OpId id : std::exchange(region, {})) {
      builder.at(kernel_[id].span);
      if (takers_.contains(id)) {
        await_turn(builder, round, add_get(builder, round.must_wait));
        builder.add(OpKind::Set, Type::Void, {round.must_wait, builder.boolean(true)});
      }
      region.push_back(id);
      for (Region& inner : kernel_[id].regions) add_turns(inner, round);
      if (passers_.contains(id)) add_meeting(builder, Instruction::NamedArrive, round.next_barrier);
    }
  }

  // The first warpgroup takes the turn that the last one passed on, so that no arrival is left over.
  void end_rounds(Region& region) {
    Builder builder(kernel_, region);
    for (const OpId id : std::exchange(region, {})) {
      region.push_back(id);
      for (Region& inner : kernel_[id].regions) end_rounds(inner);
      if (const auto found = rounds_.find(id); found != rounds_.end()) {
        const Round& round = found->second;
        builder.at(kernel_[id].span);
        await_turn(builder, round,
                   builder.binary(OpKind::And, round.is_first, add_get(builder, round.must_wait)));
      }
    }
  }

  Function& kernel_;
  const Flights& flights_;
  WarpgroupNumbers& numbers_;

  std::unordered_map<OpId, int> first_barriers_;  // By Invoke.
  std::unordered_map<OpId, Round> rounds_;
  // For the loop at hand: the Mmas that start a turn, the Sets that end one, and the last of the open turn.
  std::unordered_set<OpId> takers_;
  std::unordered_set<OpId> passers_;
  OpId last_;
  // A Gap may become a barrier, so none stays between the Mmas of a turn.
  std::unordered_set<OpId> trailing_gaps_;
  std::unordered_set<OpId> unwanted_gaps_;
};

}  // namespace

void stagger_warpgroups(Function& kernel, const Flights& flights, WarpgroupNumbers& numbers) {
  Staggerer(kernel, flights, numbers).stagger();
}

}  // namespace safecuda::codegen
