// Finds, by running the kernel abstractly, the last place at which each group of wgmmas can be awaited.
#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

#include "codegen/analysis/integers.h"
#include "codegen/nvidia/engines/wgmma/steps.h"
#include "codegen/passes/shorthand.h"

namespace safecuda::codegen {
namespace {

constexpr int kMaxPendingGroups = 7;
constexpr int kFewTrips = 8;

// What may be in use by a group in flight, each with how many groups were surely committed after it:
//   a Var               holds its sums
//   a Shared            is read by it, and so is the slot of a Produce or a Consume that is still open
//   a Pipeline          has a slot that was kept for it
//   an Mma              has words of `a` in registers
using Pending = std::map<OpId, int>;

struct Wait {
  int count = 0;
  std::vector<OpId> freed{};
};

bool merge(Pending& into, const Pending& other) {
  const Pending before = into;
  for (const auto& [held, younger] : other) {
    int& least = into.emplace(held, younger).first->second;
    least = std::min(least, younger);
  }
  return into != before;
}

class Waits {
 public:
  Waits(Function& kernel, const WgmmaPlans& plans, const AsyncProducts& in_flight)
      : kernel_(kernel), plans_(plans), in_flight_(in_flight), nesting_(kernel) {
    walk_groups(kernel, [&](OpId id, const ThreadGroup& group) {
      const auto* invoke = std::get_if<InvokeInfo>(&kernel[id].attribute);
      if (invoke == nullptr) return;
      if (invoke->team != 0 || group_inside(kernel, id, group).threads != group.threads)
        new_groups_.insert(id);
    });
    for (const auto& [mma, async] : in_flight) carriers_.insert({async.input, async.output});
  }

  void place() {
    Pending pending;
    run(kernel_.body, {}, pending);
    emit(kernel_.body);
  }

 private:
  // The one wait that frees all that passes the test.
  static std::optional<Wait> await(Pending& pending, const OpTest& is_needed) {
    std::optional<Wait> wait;
    for (const auto& [held, younger] : pending) {
      if (is_needed(held) && (!wait || younger < wait->count)) wait = Wait{younger};
    }
    for (const auto& [held, younger] : pending) {
      if (wait && younger >= wait->count) wait->freed.push_back(held);
    }
    if (wait) std::erase_if(pending, [&](const auto& entry) { return entry.second >= wait->count; });
    return wait;
  }

  bool is(OpId id, OpKind kind) const { return kernel_[id].kind == kind; }

  bool is_prompt_ring(OpId held) const {
    return is(held, OpKind::Pipeline) && !kernel_[held].info<PipelineInfo>().may_lag;
  }

  OpId held_of(OpId storage) const {
    if (!is(storage, OpKind::Slot)) return storage;
    const auto body = open_bodies_.find(kernel_[storage].operand());
    return body == open_bodies_.end() ? storage : body->second;
  }

  bool has(OpId id, OpKind kind) const { return contains(kernel_, {&id, 1}, kind); }

  // A wait may stand only where control is known to be uniform: around a collective, or in a plain call.
  bool may_enter(OpId id) const {
    if (kernel_[id].regions.empty()) return false;
    const bool is_call = is(id, OpKind::Call) || is(id, OpKind::Block) ||
                         (is(id, OpKind::Invoke) && !new_groups_.contains(id));
    return (is_call && !has(id, OpKind::Exit)) || has(id, OpKind::Consume) ||
           contains(kernel_, id, [&](OpId inner) { return in_flight_.contains(inner); });
  }

  // Whether the current group itself performs a collective inside it. One in a narrower group says nothing of
  // the control around its Invoke.
  bool holds_own_collective(OpId id) const {
    if (is(id, OpKind::Consume) || in_flight_.contains(id)) return true;
    return !new_groups_.contains(id) && std::ranges::any_of(kernel_[id].regions, [&](const Region& region) {
      return std::ranges::any_of(region, [&](OpId inner) { return holds_own_collective(inner); });
    });
  }

  // Instructions may follow one another on the same sums only if they have one shape.
  bool has_one_shape(OpId mma) const {
    return std::ranges::all_of(in_flight_, [&](const auto& other) {
      return other.second.holder != in_flight_.at(mma).holder ||
             plans_.at(other.first).step_elements() == plans_.at(mma).step_elements();
    });
  }

  // Whether it may stay in use where the paths of a loop or an If meet. If those do more with sums than add
  // to them, their registers get copied there, and ptxas then serialises every wgmma of the kernel.
  bool may_cross(OpId control, OpId held) const {
    if (is_loop(kernel_[control].kind) && (is(held, OpKind::Mma) || is_prompt_ring(held))) return false;
    return !is(held, OpKind::Var) || !contains(kernel_, control, [&](OpId id) {
      const bool touches = in_flight_.contains(id) || is(id, OpKind::Get) || is(id, OpKind::Set);
      return touches && needs(id, id, held);
    });
  }

  // Whether the operation itself, which is `outer` or stands inside it, must come after the wait for what is
  // held.
  bool needs(OpId id, OpId outer, OpId held) const {
    using enum OpKind;
    const Op& op = kernel_[id];
    if (const auto async = in_flight_.find(id); async != in_flight_.end())
      return held == async->second.holder && !(async->second.input && has_one_shape(id));
    // One that makes partial sums waits for every group, and wants their registers.
    if (plans_.contains(id)) return true;
    if (op.kind == Set && is(held, Mma))
      return variable_of(kernel_[mma_parts(kernel_[held]).a]) == variable_of(op);
    if (op.kind == Get || op.kind == Set) return held == variable_of(op) && !carriers_.contains(id);
    if (op.kind == Produce || op.kind == Consume) return is_prompt_ring(held);
    if (op.kind == Gap) return is(held, Shared) && kernel_[held].info<StorageInfo>().brief;
    if (op.kind == Invoke)
      return op.info<InvokeInfo>().team != 0 || (new_groups_.contains(id) && may_enter(id));
    if (op.kind == Exit) {
      const OpId target = op.info<ExitInfo>().target;
      if (!nesting_.precedes(target, outer)) return false;
      return !breaks_.contains(target) || nesting_.precedes(target, held) || !may_cross(target, held);
    }
    // Other threads may go on from these to overwrite an operand, or to wait for a slot.
    if (orders_memory(op) || op.kind == Atomic || op.kind == Printf) return true;
    return writes(kernel_, id, [&](OpId storage) { return held_of(storage) == held; });
  }

  bool ends_with(OpId owner, const Region& region, OpId held) const {
    if (!owner || new_groups_.contains(owner)) return true;
    if (std::ranges::any_of(region, [&](OpId id) { return is_cluster_ring(kernel_[id]); })) return true;
    if (is(owner, OpKind::Invoke) && is(held, OpKind::Pipeline) && has(owner, OpKind::Consume)) return true;
    if (std::ranges::count(region, held) > 0) return !is(held, OpKind::Mma);
    if (is(owner, OpKind::Produce)) return held == owner;
    return is(owner, OpKind::Consume) && held == kernel_[owner].operand();
  }

  void run(const Region& region, OpId owner, Pending& pending) {
    for (const OpId id : region) step(id, pending);
    const bool meets = owner && (is_loop(kernel_[owner].kind) || is(owner, OpKind::If));
    at_end_[&region] = await(pending, [&](OpId held) {
      return ends_with(owner, region, held) || (meets && !may_cross(owner, held));
    });
  }

  void step(OpId id, Pending& pending) {
    const bool enters = may_enter(id);
    const bool may_vary = (is(id, OpKind::If) || is_loop(kernel_[id].kind) || has(id, OpKind::Exit)) &&
                          enters && !holds_own_collective(id);
    before_[id] = await(pending, [&](OpId held) {
      if (may_vary) return true;
      const auto test = [&](OpId inner) { return needs(inner, id, held); };
      return enters ? test(id) : contains(kernel_, id, test);
    });
    if (enters) return enter(id, pending);
    if (in_flight_.contains(id)) return commit(id, pending);
    for (const OpId exit : exits_from(kernel_, {id})) {
      const auto way_out = breaks_.find(kernel_[exit].info<ExitInfo>().target);
      if (way_out != breaks_.end()) merge(way_out->second, pending);
    }
    if (is(id, OpKind::Exit)) pending.clear();
  }

  void commit(OpId mma, Pending& pending) const {
    for (auto& [held, younger] : pending) younger = std::min(younger + 1, kMaxPendingGroups);
    const WgmmaPlan& plan = plans_.at(mma);
    pending[in_flight_.at(mma).holder] = 0;
    for (const OpId storage : storages_described(kernel_, plan)) pending[held_of(storage)] = 0;
    if (!plan.describes_a) pending[mma] = 0;
  }

  void enter(OpId id, Pending& pending) {
    const Op& op = kernel_[id];
    if (is_loop(op.kind)) return run_loop(id, pending);
    if (op.kind == OpKind::Produce || op.kind == OpKind::Consume) return run_body(id, pending);
    // No group stays in flight on a way out of an Invoke.
    auto outer_breaks = op.kind == OpKind::Invoke ? std::exchange(breaks_, {}) : Breaks();
    Pending otherwise = pending;
    run(op.body(), id, pending);
    breaks_.merge(outer_breaks);
    if (op.kind != OpKind::If) return;
    run(op.regions.back(), id, otherwise);
    merge(pending, otherwise);
  }

  // LLVM would peel the first trip, in which no slot is kept yet, and ptxas often loses track of the copy.
  void forbid_peeling(Op& loop) const {
    const std::optional<Wide> trips =
        loop.kind == OpKind::For ? constant_trips(kernel_, CountedLoop(loop)) : std::nullopt;
    std::optional<int>& unroll = loop.info<LoopInfo>().unroll;
    if (!unroll && (!trips || *trips > kFewTrips)) unroll = 1;
  }

  void run_loop(OpId id, Pending& pending) {
    forbid_peeling(kernel_[id]);
    Pending& head = heads_[id];
    merge(head, pending);
    breaks_[id] = {};
    do {
      pending = head;
      run(kernel_[id].body(), id, pending);
    } while (merge(head, pending));
    pending = std::move(breaks_.extract(id).mapped());
    if (is(id, OpKind::For)) merge(pending, head);
  }

  void run_body(OpId id, Pending& pending) {
    Op& op = kernel_[id];
    const OpId pipeline = op.operand();
    open_bodies_[pipeline] = id;
    run(op.body(), id, pending);
    open_bodies_.erase(pipeline);
    if (op.kind != OpKind::Consume) return;
    const auto reading = pending.extract(id);
    op.info<ConsumeInfo>().keeps_slot = !reading.empty();
    if (!reading.empty()) pending[pipeline] = reading.mapped();
  }

  void emit(Region& region) {
    Builder b(kernel_, region);
    for (const OpId id : std::exchange(region, {})) {
      Op& op = kernel_[id];
      b.at(op.span);
      add_wait(b, before_[id]);
      region.push_back(id);
      for (Region& inner : op.regions) emit(inner);
      if (op.kind == OpKind::Pipeline) keeps_[id] = b.variable("keeps a slot", b.boolean(false));
      if (op.kind == OpKind::Consume && op.info<ConsumeInfo>().keeps_slot)
        b.set(keeps_.at(op.operand()), b.boolean(true));
    }
    add_wait(b, at_end_[&region]);
  }

  void add_wait(Builder& b, const std::optional<Wait>& wait) {
    if (!wait) return;
    std::vector<OpId> holders = wait->freed;
    std::erase_if(holders, [&](OpId held) { return !is(held, OpKind::Var); });
    std::vector<OpId> sums;
    for (const OpId holder : holders) append(sums, add_split(b, b.get(holder), kernel_[holder].layout));
    sums = issue(b, Instruction::WgmmaWait, std::move(sums), wait->count);
    auto next = sums.begin();
    for (const OpId holder : holders) {
      const Op& variable = kernel_[holder];
      const auto first = std::exchange(next, next + count_of(variable.layout.registers));
      b.set(holder, add_join(b, variable, {first, next}, variable.layout));
    }
    for (const OpId held : wait->freed) {
      if (!is(held, OpKind::Pipeline)) continue;
      b.branch(b.get(keeps_.at(held)), [&] { b.add(OpKind::Release, Type::Void, {held}); });
      b.set(keeps_.at(held), b.boolean(false));
    }
  }

  using Breaks = std::map<OpId, Pending>;

  Function& kernel_;
  const WgmmaPlans& plans_;
  const AsyncProducts& in_flight_;
  Nesting nesting_;
  std::unordered_set<OpId> new_groups_;  // The Invokes whose threads are not simply those around them.
  std::unordered_set<OpId> carriers_;    // The Gets and Sets that pass sums on in flight.
  std::map<OpId, OpId> open_bodies_;     // By pipeline.
  std::map<OpId, Pending> heads_;  // Of loops. They only grow, so the last run of a body stands for all.
  Breaks breaks_;                  // For each open loop.
  std::unordered_map<OpId, std::optional<Wait>> before_;
  std::unordered_map<const Region*, std::optional<Wait>> at_end_;
  std::map<OpId, OpId> keeps_;  // For each pipeline, a Var: whether the group has kept a slot.
};

}  // namespace

void place_waits(Function& kernel, const WgmmaPlans& plans, const AsyncProducts& in_flight) {
  Waits(kernel, plans, in_flight).place();
}

}  // namespace safecuda::codegen
