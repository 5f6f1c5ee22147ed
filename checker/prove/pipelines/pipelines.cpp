// Proves that pipelines and teams cannot deadlock.
#include <algorithm>
#include <set>
#include <utility>

#include "checker/prove/pipelines/deadlock.h"
#include "checker/prove/proofs.h"

namespace safecuda::checker {
namespace {

using ir::OpId;
using ir::OpKind;

// How much of a formula the solver is shown.
enum class Detail : uint8_t { Outline, Arithmetic, Products };

// Whether a loop's end may wait on what another thread does.
bool has_spin(const ir::Function& function) {
  bool found = false;
  ir::walk(function, function.body, [&](OpId id) {
    if (!ir::is_loop(function[id].kind)) return;
    bool jumps = function[id].kind == OpKind::Loop;
    bool listens = false;
    std::set<OpId> inside;
    ir::walk(function, function[id].body(), [&](OpId inner) {
      const ir::Op& op = function[inner];
      inside.insert(inner);
      jumps |= op.kind == OpKind::Exit && !inside.contains(op.info<ir::ExitInfo>().target);
      listens |= op.kind == OpKind::Asm || (is_unsafe(op) && op.type != ir::Type::Void) ||
                 (op.kind == OpKind::Atomic && !is_take(op));
    });
    found |= jumps && listens;
  });
  return found;
}

// The proof takes the threads of a scope to go through its steps together, up to each of these invokes.
bool check_teams(const Analysis& a) {
  std::set<ScopeId> scopes;
  for (const SlotUse& use : a.trace.slot_uses) {
    const ScopeId home = a.trace.rings.at(use.ring).at.context->scope;
    for (ScopeId id = use.at.context->scope; id != home; id = a.trace.scopes[id].parent) scopes.insert(id);
  }
  // So must those that lead from one ring's declaration to that of another.
  for (const auto& [id, ring] : a.trace.rings) {
    for (const auto& [outer_id, outer] : a.trace.rings) {
      if (ring.at.position < outer.at.position || ring.at.position > outer.end.position) continue;
      for (ScopeId scope = ring.at.context->scope; scope != outer.at.context->scope;
           scope = a.trace.scopes[scope].parent)
        scopes.insert(scope);
    }
  }
  std::set<int> teams;
  for (ScopeId id{0}; std::cmp_less(id.index, a.trace.scopes.size()); id.index++) {
    const Scope& scope = a.trace.scopes[id];
    if (!scope.start.op) continue;
    const int team = a.function[scope.invoke].info<ir::InvokeInfo>().team;
    if (team != 0 ? !teams.insert(team).second : !scopes.contains(id)) continue;
    const Collective start{scope.start, a.trace.within_block(a.terms, scope.parent),
                           a.trace.scopes[scope.parent].entry};
    if (!require(a, claim::Plain::StartsTogether, start.at, divergence(a, start))) return false;
  }
  return true;
}

bool check_ends(const Analysis& a, const Network& network) {
  for (const Endpoint& end : network.ends) {
    for (const Endpoint& other : std::span(network.ends.data(), &end)) {
      if (end.ring != other.ring || end.owner != other.owner || end.produces != other.produces) continue;
      if (!end.produces && !end.group.meets(other.group)) continue;
      const auto ring = a.trace.rings.find(end.ring);
      a.failures.add({claim::OneUser{other, end},
                      (ring != a.trace.rings.end() ? ring : a.trace.rings.begin())->second.at});
      return false;
    }
  }
  return true;
}

class NetworkProof {
 public:
  NetworkProof(const Analysis& analysis, const Network& network, Guards guards)
      : a_(analysis),
        t_(analysis.terms),
        network_(network),
        counts_(analysis, network, guards),
        deadlock_(analysis, network, counts_) {}

  // Gives the rings that may lag.
  std::set<OpId> run() {
    const auto is_balanced = [&](const Link& link) { return check_total(link); };
    return check_clusters() && std::ranges::all_of(links(), is_balanced) && check_progress()
               ? lagging_rings()
               : std::set<OpId>{};
  }

  // Whether it may pay to lift the guards: there are some, and the totals do not plainly agree.
  bool is_held_up_by_guards() {
    const Term fault = t_.any(mapped(links(), [&](const Link& link) { return totals_differ(link); }));
    return counts_.series().has_guards() && !is_impossible(fault, Detail::Outline) &&
           !is_impossible(fault, Detail::Arithmetic);
  }

  bool has_equal_totals() {
    return std::ranges::all_of(links(), [&](const Link& link) { return is_ruled_out(totals_differ(link)); });
  }

  bool never_deadlocks() { return is_ruled_out(deadlock_.formula({})); }

 private:
  using Link = std::pair<const Endpoint*, const Endpoint*>;  // A producer, and one of its consumers.

  const ir::PipelineInfo& info(OpId ring) const { return a_.function[ring].info<ir::PipelineInfo>(); }

  // The proof follows one block. That stands for the cluster if its blocks all do alike. It does too if they
  // share one ring with one consumer, since a cycle of waits through the slowest one then stays in its block.
  bool check_clusters() {
    const auto is_shared = [&](OpId ring) { return info(ring).blocks > 1; };
    const auto shared = std::ranges::find_if(network_.rings, is_shared);
    if (shared == network_.rings.end()) return true;
    const auto is_alike = [&](const Point& at, OpId ring) {
      const OpId cluster = is_shared(ring) ? ring : *shared;
      return require(a_, claim::BlocksAgree{cluster, ring}, at, difference(a_, at, info(cluster).blocks));
    };
    for (const OpId ring : network_.rings) {
      if (is_shared(ring) && a_.trace.rings.contains(ring) && !is_alike(a_.trace.rings.at(ring).at, ring))
        return false;
    }
    const bool is_one_link = std::ranges::count_if(network_.ends, is_shared, &Endpoint::ring) <= 2;
    for (const Endpoint& end : network_.ends) {
      for (const SlotUse* use : counts_.uses_of(end)) {
        if ((is_shared(end.ring) || !is_one_link) && !is_alike(use->at, end.ring)) return false;
      }
    }
    return true;
  }

  bool is_impossible(Term fault, Detail detail) {
    if (detail == Detail::Outline) return a_.prover.rules_out_in_outline(fault, Topic::Counts);
    return detail == Detail::Products
               ? a_.prover.rules_out(fault, counts_.facts(), Effort::Full, Topic::ExactCounts)
               : a_.prover.rules_out(fault, counts_.facts(), Effort::Quick, Topic::Counts);
  }

  bool is_ruled_out(Term fault) {
    for (const Detail detail : {Detail::Outline, Detail::Arithmetic, Detail::Products}) {
      needed_ = std::max(needed_, detail);
      if (is_impossible(fault, detail)) return true;
    }
    return false;
  }

  // The last try, with the sums written out. That can be a proof only if it leaves out no long loop.
  template <typename Counted>
  bool require_no_example(Counted claim, OpId ring, Term fault) {
    const Series::Unrolled exact = counts_.series().unrolled(fault);
    claim.counts = {counts_.series().unrolled(claim.counts.all).formula, exact.is_complete};
    const Question question{exact.formula, counts_.facts(), Topic::Counts};
    return require(a_, std::move(claim), a_.trace.rings.at(ring).at, question,
                   exact.is_complete ? examine(a_, question) : Answer{});
  }

  std::vector<Link> links() const {
    std::vector<Link> found;
    for (const Endpoint& producer : network_.ends) {
      for (const Endpoint& consumer : network_.ends) {
        if (producer.produces && producer.faces(consumer) && a_.trace.rings.contains(producer.ring))
          found.emplace_back(&producer, &consumer);
      }
    }
    return found;
  }

  Term total(const Endpoint& end) { return counts_.before(end, a_.trace.rings.at(end.ring).end); }

  Term totals_differ(const Link& link) {
    const auto [producer, consumer] = link;
    const Point& end = a_.trace.rings.at(producer->ring).end;
    const Term produced = total(*producer);
    return t_.all({t_.negation(t_.eq(produced, total(*consumer))), counts_.is_declared(),
                   counts_.reaches(producer->group, end), counts_.reaches(consumer->group, end)});
  }

  bool check_total(const Link& link) {
    const Endpoint& producer = *link.first;
    const Endpoint& consumer = *link.second;
    const Term fault = totals_differ(link);
    if (is_ruled_out(fault)) return true;
    const Progress& filled = deadlock_.progress_of(producer);
    const Progress& taken = deadlock_.progress_of(consumer);
    return require_no_example(
        claim::Balanced{filled, taken, {t_.eq(total(producer), total(consumer))}}, producer.ring,
        t_.all({fault, t_.eq(filled.handed, total(producer)), t_.eq(taken.handed, total(consumer))}));
  }

  bool check_progress() {
    std::vector<Progress> ends;
    std::vector<Term> totals;
    for (const Endpoint& end : network_.ends) {
      ends.push_back(deadlock_.progress_of(end));
      if (a_.trace.rings.contains(end.ring)) totals.push_back(t_.eq(total(end), ends.back().handed));
    }
    if (never_deadlocks()) return true;
    return require_no_example(claim::NoDeadlock{ends, {t_.all(totals)}}, network_.rings.front(),
                              deadlock_.example());
  }

  // A spin is a wait that the proof does not see, so no slot may be kept across one.
  std::set<OpId> lagging_rings() {
    if (a_.function.kind != ir::FunctionKind::Kernel || has_spin(a_.function)) return {};
    std::vector<OpId> deep = network_.rings;
    std::erase_if(deep, [&](OpId ring) { return info(ring).depth < 2; });
    const auto is_safe = [&](const std::set<OpId>& rings) {
      return is_impossible(deadlock_.formula(rings), needed_);
    };
    std::set<OpId> lagging(deep.begin(), deep.end());
    if (!deep.empty() && !is_safe(lagging)) {
      lagging.clear();
      // A ring that is used deep in loops gains the most.
      std::ranges::stable_sort(deep, std::greater(), [&](OpId ring) { return loop_depth_of(ring); });
      for (const OpId ring : std::span(deep).first(deep.size() > 1 ? deep.size() : 0)) {
        lagging.insert(ring);
        if (!is_safe(lagging)) lagging.erase(ring);
      }
    }
    return lagging;
  }

  size_t loop_depth_of(OpId ring) const {
    size_t deepest = 0;
    for (const SlotUse& use : a_.trace.slot_uses) {
      if (use.ring == ring) deepest = std::max(deepest, use.at.context->loops.size());
    }
    return deepest;
  }

  const Analysis& a_;
  Terms& t_;
  const Network& network_;
  Counts counts_;
  Deadlock deadlock_;
  Detail needed_ = Detail::Outline;
};

std::set<OpId> prove_network(const Analysis& a, const Network& network) {
  NetworkProof plain(a, network, Guards::Kept);
  if (plain.is_held_up_by_guards()) {
    NetworkProof lifted(a, network, Guards::Lifted);
    if (lifted.has_equal_totals() && (lifted.never_deadlocks() || !plain.has_equal_totals()))
      return lifted.run();
  }
  return plain.run();
}

}  // namespace

PipelineFreedoms prove_pipelines(const Analysis& analysis) {
  if (!check_teams(analysis)) return {};
  std::vector<OpId> lagging;
  const auto is_common = [&](OpId id) {
    return std::ranges::none_of(analysis.trace.slot_uses, [&](const SlotUse& use) {
      const Term entry = analysis.trace.scopes[use.at.context->scope].entry;
      return use.at.op == id && analysis.terms.has(analysis.terms.without(use.at.condition, entry), kThread);
    });
  };
  for (Network& network : find_networks(analysis.function)) {
    if (!analysis.trace.rings.contains(network.rings[0]) || !check_ends(analysis, network)) continue;
    drop_repeated_consumers(network, is_common);
    std::ranges::copy(prove_network(analysis, network), std::back_inserter(lagging));
  }
  return {lagging, find_multicasts(analysis)};
}

}  // namespace safecuda::checker
