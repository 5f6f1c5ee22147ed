#include "codegen/nvidia/barrier_plan.h"

#include <algorithm>
#include <map>
#include <utility>

#include "codegen/analysis/vocabulary.h"

namespace safecuda::codegen {
namespace {

// All the groups that run one scope, as one block sees them.
struct Repetitions {
  Level level{Unit::Grid};
  int threads = 0;
  std::vector<int> firsts = {0};  // By ordinal.

  auto operator<=>(const Repetitions&) const = default;
};

Repetitions groups_of(const InvokeInfo& invoke, const Repetitions& parents) {
  if (invoke.unit != Unit::Thread) return {{invoke.unit, invoke.size}, parents.threads};
  Repetitions groups{{Unit::Thread, invoke.size}, invoke.size, {}};
  for (const int parent : parents.firsts) {
    for (int id = 0; id < parents.threads / invoke.period; id++)
      groups.firsts.push_back(parent + id * invoke.period + invoke.offset);
  }
  return groups;
}

class BarrierPlanner {
 public:
  explicit BarrierPlanner(const Function& kernel) : kernel_(kernel) {}

  BarrierPlan plan() {
    visit(kernel_.body, {.threads = kernel_.plan.threads});
    const int64_t used = kernel_.plan.shared_bytes;
    plan_.memory_offset = round_up(used, kMbarrierBytes);
    plan_.shared_bytes =
        next_memory_ == 0 ? used : plan_.memory_offset + int64_t{next_memory_} * kMbarrierBytes;
    return std::move(plan_);
  }

 private:
  void visit(const Region& region, const Repetitions& groups) {
    for (const OpId id : region) {
      const Op& op = kernel_[id];
      if (op.kind == OpKind::Barrier) plan_.choices[id] = choose(op.info<BarrierInfo>().reach, groups);
      if (op.kind == OpKind::Arrive) plan_.choices[id] = choose_for_arrival(groups);
      for (const Region& inner : op.regions)
        visit(inner, op.kind == OpKind::Invoke ? groups_of(op.info<InvokeInfo>(), groups) : groups);
    }
  }

  BarrierChoice choose(BarrierReach reach, const Repetitions& groups) {
    const int threads = groups.threads;
    if (reach == BarrierReach::Block) return {BarrierMechanism::Block};
    if (reach == BarrierReach::Group) {
      if (groups.level.unit == Unit::Grid && kernel_.plan.cooperative) return {BarrierMechanism::Grid};
      if (groups.level.unit == Unit::Block && groups.level.count > 1) return {BarrierMechanism::Cluster};
    }
    if (threads == 1) return {BarrierMechanism::Nothing};

    const auto all_start = [&](auto test) { return std::ranges::all_of(groups.firsts, test); };
    const bool whole_warps =
        threads % kWarpSize == 0 && all_start([](int first) { return first % kWarpSize == 0; });
    if (reach == BarrierReach::Warp ||
        all_start([&](int first) { return first % kWarpSize + threads <= kWarpSize; }))
      return {whole_warps ? BarrierMechanism::WholeWarp : BarrierMechanism::WarpMask, threads};
    if (threads == kernel_.plan.threads) return {BarrierMechanism::Block};

    const auto [place, is_new] = allotted_.try_emplace(groups);
    if (is_new) place->second = allot(groups, whole_warps);
    return place->second;
  }

  BarrierChoice choose_for_arrival(const Repetitions& groups) {
    BarrierChoice choice =
        choose(groups.level.unit == Unit::Thread ? BarrierReach::Group : BarrierReach::Block, groups);
    if (choice.mechanism == BarrierMechanism::Memory)
      choice.results = std::exchange(next_memory_, next_memory_ + choice.groups);
    return choice;
  }

  BarrierChoice allot(const Repetitions& groups, bool whole_warps) {
    const int count = static_cast<int>(groups.firsts.size());
    if (whole_warps && next_named_ + count <= kNamedBarriers - kernel_.plan.reserved_barriers) {
      return {BarrierMechanism::Named, groups.threads, count,
              std::exchange(next_named_, next_named_ + count)};
    }
    return plan_.in_memory.emplace_back(BarrierMechanism::Memory, groups.threads, count,
                                        std::exchange(next_memory_, next_memory_ + count));
  }

  const Function& kernel_;
  BarrierPlan plan_;
  std::map<Repetitions, BarrierChoice> allotted_;
  int next_named_ = 1;
  int next_memory_ = 0;
};

}  // namespace

BarrierPlan plan_barriers(const Function& kernel) { return BarrierPlanner(kernel).plan(); }

}  // namespace safecuda::codegen
