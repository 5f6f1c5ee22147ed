// How many slots each end of a ring has handed on at any point, as a term over the iterations of the loops
// around that point. Control at a turn is uniform, so a group's first thread speaks for it.
#pragma once

#include <map>

#include "checker/pipelines/network.h"
#include "checker/pipelines/series.h"

namespace safecuda::checker {

class Counts {
 public:
  Counts(const Analysis& analysis, const Network& network, Guards guards);

  // Of the network's outermost ring: what holds throughout, for any thread of the group that declares it.
  Term is_declared() const { return root_.condition; }
  const std::vector<Term>& facts() const { return facts_; }

  // The group is at the point, and all else that this tells.
  Term reaches(Threads group, const Point& point);

  // Those of the end's turns that some thread may take, in program order.
  const std::vector<const Turn*>& turns_of(const End& end) const { return turns_.at(&end); }
  // The turns that it has finished since the ring's declaration. The point is in the ring's life, and in a
  // scope that holds the end's group.
  Term before(const End& end, const Point& point);

  Series& series() { return series_; }

 private:
  using Turns = std::span<const Turn* const>;

  Term in(Threads group, Term term);
  bool must_finish(const Loop& loop, const Point& point);
  void add_turns(const End& end, Turns turns, size_t depth, Term known, const Point* until,
                 std::vector<Term>& addends);
  Term count(const End& end, Turns turns, size_t depth, Term known, const Point* until);
  Term sum_over(const End& end, Turns turns, size_t depth);
  Term whole_loop(const End& end, Turns turns, size_t depth);

  const Analysis& a_;
  Terms& t_;
  const Point& root_;
  std::vector<Term> facts_;
  Series series_;
  std::map<const End*, std::vector<const Turn*>> turns_;
  std::map<int, Rewriter> first_threads_;
  std::map<std::pair<const End*, LoopId>, Term> sums_;
  std::multimap<std::pair<int, LoopId>, Term> lemmas_;  // By the group's first thread.
};

}  // namespace safecuda::checker
