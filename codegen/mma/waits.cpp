// Finds, by running the kernel abstractly, the last place at which each group of wgmmas can be awaited.
#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "codegen/analysis/integers.h"
#include "codegen/mma/in_flight.h"
#include "codegen/mma/operands.h"
#include "ir/nvidia/machine.h"

namespace safecuda::codegen {

using namespace ir;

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
  for (const auto& [thing, younger] : other) {
    int& least = into.emplace(thing, younger).first->second;
    least = std::min(least, younger);
  }
  return into != before;
}

class Waits {
 public:
  Waits(Function& kernel, const Products& products, const Flights& flights)
      : kernel_(kernel), products_(products), flights_(flights) {
    walk_groups(kernel, [&](OpId id, const Group& group) {
      positions_.emplace(id, positions_.size());
      const auto* invoke = std::get_if<InvokeInfo>(&kernel[id].attribute);
      if (invoke != nullptr &&
          (invoke->team != 0 || group_inside(kernel, id, group).threads != group.threads))
        new_groups_.insert(id);
    });
    for (const auto& [mma, flight] : flights) carriers_.insert({flight.input, flight.output});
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
    for (const auto& [thing, younger] : pending) {
      if (is_needed(thing) && (!wait || younger < wait->count)) wait = Wait{younger};
    }
    for (const auto& [thing, younger] : pending) {
      if (wait && younger >= wait->count) wait->freed.push_back(thing);
    }
    if (wait) std::erase_if(pending, [&](const auto& entry) { return entry.second >= wait->count; });
    return wait;
  }

  bool is(OpId id, OpKind kind) const { return kernel_[id].kind == kind; }

  bool is_prompt_ring(OpId thing) const {
    return is(thing, OpKind::Pipeline) && !kernel_[thing].info<PipelineInfo>().may_lag;
  }

  OpId thing_of(OpId storage) const {
    if (!storage || !is(storage, OpKind::Slot)) return storage;
    const auto body = open_bodies_.find(kernel_[storage].operands[0]);
    return body == open_bodies_.end() ? storage : body->second;
  }

  bool has(OpId id, OpKind kind) const {
    return contains(kernel_, id, [&](OpId inner) { return is(inner, kind); });
  }

  // A wait may stand only where control is known to be uniform: around a collective, or in a plain call.
  bool may_enter(OpId id) const {
    if (kernel_[id].regions.empty()) return false;
    const bool is_call = is(id, OpKind::Call) || is(id, OpKind::Block) ||
                         (is(id, OpKind::Invoke) && !new_groups_.contains(id));
    return (is_call && !has(id, OpKind::Exit)) || has(id, OpKind::Consume) ||
           contains(kernel_, id, [&](OpId inner) { return flights_.contains(inner); });
  }

  // Whether the current group itself performs a collective inside it. One in a narrower group says nothing of
  // the control around its Invoke.
  bool holds_own_collective(OpId id) const {
    if (is(id, OpKind::Consume) || flights_.contains(id)) return true;
    return !new_groups_.contains(id) && std::ranges::any_of(kernel_[id].regions, [&](const Region& region) {
      return std::ranges::any_of(region, [&](OpId inner) { return holds_own_collective(inner); });
    });
  }

  // Instructions may follow one another on the same sums only if they have one shape.
  bool has_one_shape(OpId mma) const {
    return std::ranges::all_of(flights_, [&](const auto& other) {
      return other.second.home != flights_.at(mma).home ||
             products_.at(other.first).step_elements() == products_.at(mma).step_elements();
    });
  }

  bool is_read_from(OpId tile, OpId variable) const {
    return is(tile, OpKind::Get) && kernel_[tile].operands[0] == variable;
  }

  // Whether it may stay in use where the paths of a loop or an If meet. If those do more with sums than add
  // to them, their registers get copied there, and ptxas then serialises every wgmma of the kernel.
  bool may_cross(OpId control, OpId thing) const {
    if (is_loop(kernel_[control].kind) && (is(thing, OpKind::Mma) || is_prompt_ring(thing))) return false;
    return !is(thing, OpKind::Var) || !contains(kernel_, control, [&](OpId id) {
      const bool touches = flights_.contains(id) || is(id, OpKind::Get) || is(id, OpKind::Set);
      return touches && needs(id, id, thing);
    });
  }

  // Whether the operation itself, which is `outer` or stands inside it, must come after the wait for a thing.
  bool needs(OpId id, OpId outer, OpId thing) const {
    using enum OpKind;
    const Op& op = kernel_[id];
    if (const auto flight = flights_.find(id); flight != flights_.end())
      return thing == flight->second.home && !(flight->second.input && has_one_shape(id));
    // One that makes partial sums waits for every group, and wants their registers.
    if (op.kind == Mma && products_.at(id).engine == Engine::Warpgroup) return true;
    if (op.kind == Set && is(thing, Mma)) return is_read_from(kernel_[thing].operands[0], op.operands[0]);
    if (op.kind == Get || op.kind == Set) return thing == op.operands[0] && !carriers_.contains(id);
    if (op.kind == Produce || op.kind == Consume) return is_prompt_ring(thing);
    if (op.kind == Gap) return is(thing, Shared) && kernel_[thing].info<StorageInfo>().brief;
    if (op.kind == Invoke)
      return op.info<InvokeInfo>().team != 0 || (new_groups_.contains(id) && may_enter(id));
    if (op.kind == Exit) {
      const OpId target = op.info<ExitInfo>().target;
      if (positions_.at(target) >= positions_.at(outer)) return false;
      return !breaks_.contains(target) || positions_.at(thing) > positions_.at(target) ||
             !may_cross(target, thing);
    }
    // Other threads may go on from these to overwrite an operand, or to wait for a slot.
    if (orders_memory(op) || op.kind == Atomic || op.kind == Printf) return true;
    return thing == thing_of(storage_written(kernel_, op));
  }

  bool ends_with(OpId owner, const Region& region, OpId thing) const {
    if (!owner || new_groups_.contains(owner)) return true;
    if (std::ranges::any_of(region, [&](OpId id) { return is_cluster_ring(kernel_[id]); })) return true;
    if (is(owner, OpKind::Invoke) && is(thing, OpKind::Pipeline) && has(owner, OpKind::Consume)) return true;
    if (std::ranges::count(region, thing) > 0) return !is(thing, OpKind::Mma);
    if (is(owner, OpKind::Produce)) return thing == owner;
    return is(owner, OpKind::Consume) && thing == kernel_[owner].operands[0];
  }

  void run(const Region& region, OpId owner, Pending& pending) {
    for (const OpId id : region) step(id, pending);
    const bool meets = owner && (is_loop(kernel_[owner].kind) || is(owner, OpKind::If));
    at_end_[&region] = await(pending, [&](OpId thing) {
      return ends_with(owner, region, thing) || (meets && !may_cross(owner, thing));
    });
  }

  void step(OpId id, Pending& pending) {
    const bool enters = may_enter(id);
    const bool may_vary = (is(id, OpKind::If) || is_loop(kernel_[id].kind) || has(id, OpKind::Exit)) &&
                          enters && !holds_own_collective(id);
    before_[id] = await(pending, [&](OpId thing) {
      if (may_vary) return true;
      const auto test = [&](OpId inner) { return needs(inner, id, thing); };
      return enters ? test(id) : contains(kernel_, id, test);
    });
    if (enters) return enter(id, pending);
    if (flights_.contains(id)) return commit(id, pending);
    for (const OpId exit : exits_from(kernel_, {id})) {
      const auto way_out = breaks_.find(kernel_[exit].info<ExitInfo>().target);
      if (way_out != breaks_.end()) merge(way_out->second, pending);
    }
    if (is(id, OpKind::Exit)) pending.clear();
  }

  void commit(OpId mma, Pending& pending) const {
    for (auto& [thing, younger] : pending) younger = std::min(younger + 1, kMaxPendingGroups);
    const Product& product = products_.at(mma);
    pending[flights_.at(mma).home] = 0;
    for (const OpId storage : storages_described(kernel_, mma, product)) pending[thing_of(storage)] = 0;
    if (!product.a.has_descriptor) pending[mma] = 0;
  }

  void enter(OpId id, Pending& pending) {
    const Op& op = kernel_[id];
    if (is_loop(op.kind)) return run_loop(id, pending);
    if (op.kind == OpKind::Produce || op.kind == OpKind::Consume) return run_body(id, pending);
    // No group stays in flight on a way out of an Invoke.
    auto outer_breaks = op.kind == OpKind::Invoke ? std::exchange(breaks_, {}) : Breaks();
    Pending otherwise = pending;
    run(op.regions[0], id, pending);
    breaks_.merge(outer_breaks);
    if (op.kind != OpKind::If) return;
    run(op.regions[1], id, otherwise);
    merge(pending, otherwise);
  }

  // LLVM would peel the first trip, in which no slot is kept yet, and ptxas often loses track of the copy.
  void forbid_peeling(Op& loop) const {
    const std::optional<Wide> trips = loop.kind == OpKind::For ? constant_trips(kernel_, loop) : std::nullopt;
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
      run(kernel_[id].regions[0], id, pending);
    } while (merge(head, pending));
    pending = std::move(breaks_.extract(id).mapped());
    if (is(id, OpKind::For)) merge(pending, head);
  }

  void run_body(OpId id, Pending& pending) {
    Op& op = kernel_[id];
    const OpId pipeline = op.operands[0];
    open_bodies_[pipeline] = id;
    run(op.regions[0], id, pending);
    open_bodies_.erase(pipeline);
    if (op.kind != OpKind::Consume) return;
    const auto reading = pending.extract(id);
    op.info<ConsumeInfo>().keeps_slot = !reading.empty();
    if (!reading.empty()) pending[pipeline] = reading.mapped();
  }

  void emit(Region& region) {
    Builder builder(kernel_, region);
    for (const OpId id : std::exchange(region, {})) {
      Op& op = kernel_[id];
      builder.at(op.span);
      add_wait(builder, before_[id]);
      region.push_back(id);
      for (Region& inner : op.regions) emit(inner);
      if (op.kind == OpKind::Pipeline)
        keeps_[id] = builder.add(OpKind::Var, Type::Bool, {builder.boolean(false)}, Named{"keeps a slot"});
      if (op.kind == OpKind::Consume && op.info<ConsumeInfo>().keeps_slot)
        builder.add(OpKind::Set, Type::Void, {keeps_.at(op.operands[0]), builder.boolean(true)});
    }
    add_wait(builder, at_end_[&region]);
  }

  void add_wait(Builder& builder, const std::optional<Wait>& wait) {
    if (!wait) return;
    std::vector<OpId> homes;
    std::ranges::copy_if(wait->freed, std::back_inserter(homes),
                         [&](OpId thing) { return is(thing, OpKind::Var); });
    std::vector<OpId> sums;
    for (const OpId home : homes)
      std::ranges::copy(add_split(builder, add_get(builder, home), kernel_[home].layout),
                        std::back_inserter(sums));
    sums = add_instruction(builder, {.instruction = Instruction::WgmmaWait, .count = wait->count},
                           std::move(sums));
    auto next = sums.begin();
    for (const OpId home : homes) {
      const Op& variable = kernel_[home];
      const auto first = std::exchange(next, next + count_of(variable.layout.registers));
      builder.add(OpKind::Set, Type::Void,
                  {home, add_join(builder, variable, {first, next}, variable.layout)});
    }
    for (const OpId thing : wait->freed) {
      if (is(thing, OpKind::Pipeline)) add_release(builder, thing);
    }
  }

  void add_release(Builder& builder, OpId pipeline) const {
    const OpId keeps = keeps_.at(pipeline);
    const OpId test = builder.add(OpKind::If, Type::Void, {add_get(builder, keeps)});
    builder.within(test, 0, [&] { builder.add(OpKind::Release, Type::Void, {pipeline}); });
    builder.add(OpKind::Set, Type::Void, {keeps, builder.boolean(false)});
  }

  using Breaks = std::map<OpId, Pending>;

  Function& kernel_;
  const Products& products_;
  const Flights& flights_;
  std::unordered_map<OpId, size_t> positions_;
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

void place_waits(Function& kernel, const Products& products, const Flights& flights) {
  Waits(kernel, products, flights).place();
}

}  // namespace safecuda::codegen
