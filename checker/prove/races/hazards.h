// Pairs of accesses in which two threads may touch one element, and whether barriers order them.
#pragma once

#include "checker/prove/analysis.h"

namespace safecuda::checker {

using HazardFilter = std::function<bool(const Hazard&)>;

class Hazards {
 public:
  // `cleared` is the Shared storage whose declaration writes it.
  Hazards(const Analysis& analysis, std::set<ir::OpId> cleared);

  bool is_cleared(ir::OpId storage) const { return cleared_.contains(storage); }

  // Those within a block that end at an access, nearest first, less some that the barriers plainly order.
  std::vector<Hazard> ending_at(const Access& second, const Barriers& barriers,
                                const HazardFilter& wanted = {});
  std::vector<Hazard> across_blocks();

  // The two threads touch one element, and neither a barrier that holds both nor a latch stands between them.
  Question race(const Hazard& hazard, const Barriers& barriers);
  bool is_ordered(const Hazard& hazard, const Barriers& barriers);

  bool is_reuse(const Hazard& hazard) const;

 private:
  enum class Blocks : uint8_t { Same, Different, Any };

  bool is_handed_over(const Hazard& hazard) const;
  bool may_conflict(const Access& a, const Access& b) const;
  bool storages_overlap(ir::OpId a, ir::OpId b) const;
  Term address(const Access& access);
  bool are_boxes_by_work(const Access& a, const Access& b) const;
  Term meeting(const Access& first, const Access& second, Apart apart);
  bool may_meet(const Access& a, const Access& b, Blocks blocks);
  std::vector<Term> own_facts(const Access& access);
  const std::vector<const Access*>& rivals_of(const Access& access);

  // latches.cpp. The conditions under which latches order the accesses, and put the first before the second.
  Term ordering_by_latches(const Hazard& hazard, const Barriers& barriers);
  Term latch_leads(const Access& first, const Access& second, const Barriers& barriers);

  const Analysis& a_;
  Terms& t_;
  std::set<ir::OpId> cleared_;
  // Then any arrival is taken to be right, since one at fault would make a race of all that it should order.
  bool has_failed_ = !a_.failures.empty();
  // For each access. Those of one shape touch the same elements under the same conditions and facts, but
  // for the names of their loops, so a question about one stands for all.
  std::vector<int> shapes_;
  std::vector<std::vector<Term>> own_facts_;
  std::map<std::tuple<int, int, Blocks>, bool> meetings_;
  std::map<ir::OpId, std::map<ir::OpId, std::vector<const Access*>>> by_storage_;  // And then by array.
  std::map<ir::OpId, std::vector<const Access*>> rivals_;
};

// The condition under which one of the barriers orders the hazard.
Term ordering(const Analysis& analysis, const Hazard& hazard, const Barriers& barriers);

}  // namespace safecuda::checker
