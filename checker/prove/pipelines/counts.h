// How many slots each end of a ring has handed on at any point, as a term over the iterations of the loops
// around that point. Control at a use is uniform, so a group's first thread speaks for it.
#pragma once

#include <map>

#include "checker/prove/pipelines/series.h"
#include "checker/trace/network.h"

namespace safecuda::checker {

class Counts {
 public:
  Counts(const Analysis& analysis, const Network& network, Guards guards);

  // Of the network's outermost ring: what holds throughout, for any thread of the group that declares it.
  Term is_declared() const { return root_.condition; }
  const std::vector<Term>& facts() const { return facts_; }

  Term in(ThreadRange group, Term term);
  bool must_finish(const Loop& loop, const Point& point);

  // The group is at the point, and all else that this tells.
  Term reaches(ThreadRange group, const Point& point);

  // Those of the end's uses that some thread may take, in program order.
  const std::vector<const SlotUse*>& uses_of(const Endpoint& end) const { return uses_.at(&end); }
  // The uses that it has finished since the ring's declaration. The point is in the ring's life, and in a
  // scope that holds the end's group.
  Term before(const Endpoint& end, const Point& point);

  Series& series() { return series_; }

 private:
  using Uses = std::span<const SlotUse* const>;

  void add_uses(const Endpoint& end, Uses uses, size_t depth, Term known, const Point* until,
                std::vector<Term>& addends);
  Term count(const Endpoint& end, Uses uses, size_t depth, Term known, const Point* until);
  Term sum_over(const Endpoint& end, Uses uses, size_t depth);
  Term whole_loop(const Endpoint& end, Uses uses, size_t depth);

  const Analysis& a_;
  Terms& t_;
  const Point& root_;
  std::vector<Term> facts_;
  Series series_;
  std::map<const Endpoint*, std::vector<const SlotUse*>> uses_;
  std::map<int, Rewriter> first_threads_;
  std::map<std::pair<const Endpoint*, LoopId>, Term> sums_;
  std::multimap<std::pair<int, LoopId>, Term> lemmas_;  // By the group's first thread.
};

}  // namespace safecuda::checker
