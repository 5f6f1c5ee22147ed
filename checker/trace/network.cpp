#include "checker/trace/network.h"

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>

namespace safecuda::checker {
namespace {

using ir::OpId;
using ir::OpKind;

class Survey {
 public:
  explicit Survey(const ir::Function& function) : function_(function) {}

  std::vector<Network> run() {
    search(function_.body, function_.plan.threads);
    return std::move(networks_);
  }

 private:
  void search(const ir::Region& region, int threads) {
    for (size_t i = 0; i < region.size(); i++) {
      const ir::Op& op = function_[region[i]];
      if (op.kind == OpKind::Pipeline) return add_network(std::span(region).subspan(i), {0, threads});
      const bool narrows = op.kind == OpKind::Invoke && op.info<ir::InvokeInfo>().unit == ir::Unit::Thread;
      for (const ir::Region& inner : op.regions)
        search(inner, narrows ? op.info<ir::InvokeInfo>().size : threads);
    }
  }

  void add_network(std::span<const OpId> life, ThreadRange whole) {
    std::vector<Endpoint>& ends = networks_.emplace_back(Network{whole, {}}).ends;
    follow(life, {.group = whole}, 0);
    for (size_t i = 0; i < ends.size(); i++) {
      if (std::ranges::any_of(ends, [&](const Endpoint& other) { return other.faces(ends[i]); })) continue;
      Endpoint missing{ends[i].ring, ends[i].owner, !ends[i].produces, ends[i].owner};
      ends.push_back(std::move(missing));
    }
    std::ranges::stable_partition(ends, &Endpoint::produces);
  }

  // `runner` has just the members that describe the group.
  void follow(std::span<const OpId> code, const Endpoint& runner, int parent) {
    Network& network = networks_.back();
    for (const OpId id : code) {
      const ir::Op& op = function_[id];
      if (op.kind == OpKind::Pipeline) {
        owners_[id] = runner.group;
        if (std::ranges::count(network.rings, id) == 0) network.rings.push_back(id);
      } else if (op.kind == OpKind::Produce || op.kind == OpKind::Consume) {
        Endpoint& end = end_of({op.operand(), owners_.at(op.operand()), op.kind == OpKind::Produce,
                                runner.group, runner.invoke, runner.repetition});
        end.uses.push_back(id);
        end.parents.push_back(parent);
      } else if (op.kind == OpKind::Invoke) {
        follow_invoke(id, runner.group);
        continue;
      }
      for (const ir::Region& inner : op.regions) follow(inner, runner, parent);
    }
  }

  void follow_invoke(OpId id, ThreadRange parent) {
    const ir::Op& op = function_[id];
    bool uses_rings = false;
    ir::walk(function_, op.body(),
             [&](OpId inner) { uses_rings |= ir::is_of(function_[inner].kind, ir::OpClass::Ring); });
    if (!uses_rings) return;
    const std::vector<ThreadRange> groups = groups_of(op.info<ir::InvokeInfo>(), parent);
    for (size_t i = 0; i < groups.size(); i++) {
      const std::optional<size_t> repetition = groups.size() > 1 ? std::optional(i) : std::nullopt;
      follow(op.body(), {.group = groups[i], .invoke = id, .repetition = repetition}, parent.first);
    }
  }

  Endpoint& end_of(Endpoint wanted) {
    std::vector<Endpoint>& ends = networks_.back().ends;
    const auto found = std::ranges::find_if(ends, [&](const Endpoint& end) {
      return end.ring == wanted.ring && end.produces == wanted.produces && end.group == wanted.group;
    });
    return found != ends.end() ? *found : ends.emplace_back(std::move(wanted));
  }

  const ir::Function& function_;
  std::vector<Network> networks_;
  std::map<OpId, ThreadRange> owners_;
};

}  // namespace

std::vector<ThreadRange> groups_of(const ir::InvokeInfo& invoke, ThreadRange parent) {
  if (invoke.unit != ir::Unit::Thread) return {parent};
  std::vector<ThreadRange> groups;
  for (int start = 0; start < parent.size; start += invoke.period)
    groups.push_back({parent.first + start + invoke.offset, invoke.size});
  return groups;
}

void drop_repeated_consumers(Network& network, const std::function<bool(ir::OpId)>& is_common) {
  // All that a group does, if it holds no narrower end and only consumes.
  using Work = std::vector<std::tuple<std::vector<OpId>, std::vector<int>, int>>;
  std::map<Work, ThreadRange> firsts;
  std::vector<ThreadRange> dropped;
  for (const Endpoint& candidate : network.ends) {
    Work work;
    bool is_plain = true;
    for (const Endpoint& end : network.ends) {
      if (!end.group.meets(candidate.group) ||
          (end.group != candidate.group && end.group.holds(candidate.group)))
        continue;
      is_plain &= end.group == candidate.group && !end.produces && !end.uses.empty() &&
                  std::ranges::all_of(end.uses, is_common);
      work.emplace_back(end.uses, end.parents, end.owner.first);
    }
    if (is_plain && firsts.try_emplace(work, candidate.group).first->second != candidate.group)
      dropped.push_back(candidate.group);
  }
  std::erase_if(network.ends,
                [&](const Endpoint& end) { return std::ranges::count(dropped, end.group) > 0; });
}

std::vector<Network> find_networks(const ir::Function& function) { return Survey(function).run(); }

}  // namespace safecuda::checker
