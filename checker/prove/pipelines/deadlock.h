// The state in which a network is stuck, as a formula.
//
// Every group waits for a slot or has finished, at least one waits, and each waits on the counts of the
// others. Counts only grow, so no group can be the first to get past such a state: the formula holds
// somewhere exactly if the network deadlocks. A scope's threads are taken to meet between any two of its
// steps, where a barrier may stand. So only the groups of one `invoke` or team are ever at different places.
#pragma once

#include <map>
#include <set>

#include "checker/prove/pipelines/counts.h"

namespace safecuda::checker {

class Deadlock {
 public:
  Deadlock(const Analysis& analysis, const Network& network, Counts& counts);

  // The consumers of the `lagging` rings keep a slot until they have finished with the next.
  Term formula(const std::set<ir::OpId>& lagging);
  // With no lag, and narrowed to counts that a run can have.
  Term example();

  const Progress& progress_of(const Endpoint& end) const { return progress_.at(&end); }

 private:
  using Endpoints = std::vector<const Endpoint*>;

  Term stuck_in(ScopeId scope, ThreadRange group, const Endpoints& ends);
  Term stuck_in_use(const SlotUse& use, const Endpoint& end, const Endpoints& ends);
  Term stuck_in_team(std::span<const ScopeId> team, ThreadRange parent, const Endpoints& ends);
  Term state_at(const Point& point, const Endpoints& ends, const Endpoint* waiting = nullptr);
  Term with_own_loops(Term state, const Scope& scope);
  bool has_use_in(const Endpoint& end, ScopeId scope) const;

  const Analysis& a_;
  Terms& t_;
  const Network& network_;
  Counts& counts_;
  std::map<const Endpoint*, Progress> progress_;
  std::set<ir::OpId> lagging_;
  bool names_uses_ = false;
};

}  // namespace safecuda::checker
