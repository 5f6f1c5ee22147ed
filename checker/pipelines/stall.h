// The state in which a network is stuck, as a formula.
//
// Every group waits in a turn or has finished, at least one waits, and each waits on the counts of the
// others. Counts only grow, so no group can be the first to get past such a state: the formula holds
// somewhere exactly if the network deadlocks. A scope's threads are taken to meet between any two of its
// steps, where a barrier may stand. So only the groups of one `invoke` or team are ever at different places.
#pragma once

#include <map>
#include <set>

#include "checker/pipelines/counts.h"

namespace safecuda::checker {

class Stall {
 public:
  // The symbols that describe an end.
  struct Progress {
    Term handed;    // How many slots it has handed on.
    Term waits_in;  // The position of the turn in which it waits, or -1.
  };

  Stall(const Analysis& analysis, const Network& network, Counts& counts);

  // The consumers of the `lagging` rings keep a slot until they have finished with the next.
  Term formula(const std::set<ir::OpId>& lagging);
  // With no lag, and narrowed to counts that a run can have.
  Term example();

  const Progress& progress_of(const End& end) const { return progress_.at(&end); }

 private:
  using Ends = std::vector<const End*>;

  Term stuck_in(ScopeId scope, Threads group, const Ends& ends);
  Term stuck_in_turn(const Turn& turn, const End& end, const Ends& ends);
  Term stuck_in_team(std::span<const ScopeId> team, Threads parent, const Ends& ends);
  Term state_at(const Point& point, const Ends& ends, const End* waiting = nullptr);
  Term with_own_loops(Term state, const Scope& scope);
  bool is_inside(ScopeId inner, ScopeId outer) const;
  bool has_turn_in(const End& end, ScopeId scope) const;

  const Analysis& a_;
  Terms& t_;
  const Network& network_;
  Counts& counts_;
  std::map<const End*, Progress> progress_;
  std::set<ir::OpId> lagging_;
  bool names_turns_ = false;
};

}  // namespace safecuda::checker
