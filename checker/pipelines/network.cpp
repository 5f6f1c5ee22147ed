#include "checker/pipelines/network.h"

#include <fmt/format.h>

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

  void add_network(std::span<const OpId> life, Threads whole) {
    std::vector<End>& ends = networks_.emplace_back(Network{whole, {}}).ends;
    follow(life, whole, 0, "its group");
    for (size_t i = 0; i < ends.size(); i++) {
      if (std::ranges::any_of(ends, [&](const End& other) { return other.faces(ends[i]); })) continue;
      End missing{ends[i].ring, ends[i].owner, !ends[i].produces, ends[i].owner};
      ends.push_back(std::move(missing));
    }
    std::ranges::stable_partition(ends, &End::produces);
  }

  void follow(std::span<const OpId> code, Threads group, int parent, const std::string& who) {
    Network& network = networks_.back();
    for (const OpId id : code) {
      const ir::Op& op = function_[id];
      if (op.kind == OpKind::Pipeline) {
        owners_[id] = group;
        if (std::ranges::count(network.rings, id) == 0) network.rings.push_back(id);
      } else if (op.kind == OpKind::Produce || op.kind == OpKind::Consume) {
        End& end =
            end_of({op.operands[0], owners_.at(op.operands[0]), op.kind == OpKind::Produce, group, who});
        end.turns.push_back(id);
        end.parents.push_back(parent);
      } else if (op.kind == OpKind::Invoke) {
        follow_invoke(id, group);
        continue;
      }
      for (const ir::Region& inner : op.regions) follow(inner, group, parent, who);
    }
  }

  void follow_invoke(OpId id, Threads parent) {
    const ir::Op& op = function_[id];
    bool uses_rings = false;
    ir::walk(function_, op.regions[0], [&](OpId inner) {
      uses_rings |= function_[inner].kind == OpKind::Produce || function_[inner].kind == OpKind::Consume ||
                    function_[inner].kind == OpKind::Pipeline;
    });
    if (!uses_rings) return;
    const auto& info = op.info<ir::InvokeInfo>();
    const std::vector<Threads> groups = groups_of(info, parent);
    for (size_t i = 0; i < groups.size(); i++)
      follow(op.regions[0], groups[i], parent.first,
             groups.size() > 1 ? fmt::format("group {} of {}", i, info.what) : info.what);
  }

  End& end_of(End wanted) {
    std::vector<End>& ends = networks_.back().ends;
    const auto found = std::ranges::find_if(ends, [&](const End& end) {
      return end.ring == wanted.ring && end.produces == wanted.produces && end.group == wanted.group;
    });
    return found != ends.end() ? *found : ends.emplace_back(std::move(wanted));
  }

  const ir::Function& function_;
  std::vector<Network> networks_;
  std::map<OpId, Threads> owners_;
};

}  // namespace

std::vector<Threads> groups_of(const ir::InvokeInfo& invoke, Threads parent) {
  if (invoke.unit != ir::Unit::Thread) return {parent};
  std::vector<Threads> groups;
  for (int start = 0; start < parent.size; start += invoke.period)
    groups.push_back({parent.first + start + invoke.offset, invoke.size});
  return groups;
}

void drop_repeated_consumers(Network& network, const std::function<bool(ir::OpId)>& is_common) {
  // All that a group does, if it holds no narrower end and only consumes.
  using Work = std::vector<std::tuple<std::vector<OpId>, std::vector<int>, int>>;
  std::map<Work, Threads> firsts;
  std::vector<Threads> dropped;
  for (const End& candidate : network.ends) {
    Work work;
    bool is_plain = true;
    for (const End& end : network.ends) {
      if (!end.group.meets(candidate.group) ||
          (end.group != candidate.group && end.group.holds(candidate.group)))
        continue;
      is_plain &= end.group == candidate.group && !end.produces && !end.turns.empty() &&
                  std::ranges::all_of(end.turns, is_common);
      work.emplace_back(end.turns, end.parents, end.owner.first);
    }
    if (is_plain && firsts.try_emplace(work, candidate.group).first->second != candidate.group)
      dropped.push_back(candidate.group);
  }
  std::erase_if(network.ends, [&](const End& end) { return std::ranges::count(dropped, end.group) > 0; });
}

std::vector<Network> find_networks(const ir::Function& function) { return Survey(function).run(); }

}  // namespace safecuda::checker
