// Proposes barriers: as few as it can find, each as late, as seldom run and as narrow as will serve.
#include <set>

#include "checker/place/place.h"
#include "checker/prove/proofs.h"
#include "checker/prove/races/hazards.h"

namespace safecuda::checker {
namespace {

// The most threads of one block that a barrier there would hold.
Wide threads_at(const Analysis& a, const Collective& place) {
  return place.group.unit == ir::Unit::Thread ? a.terms.range(place.group.size).high
                                              : a.function.plan.threads;
}

class BarrierSearch {
 public:
  BarrierSearch(const Analysis& analysis, Hazards& hazards, Barriers barriers, HazardFilter wanted)
      : a_(analysis), hazards_(hazards), barriers_(std::move(barriers)), wanted_(std::move(wanted)) {}

  // Gives those that it adds.
  Barriers run() {
    // A barrier that an inner loop needs anyway often serves what is outside it too.
    size_t deepest = 0;
    for (const Access& access : a_.trace.accesses)
      deepest = std::max(deepest, access.at.context->loops.size());
    for (size_t depth = deepest + 1; depth-- > 0;) {
      serve_all(depth, false);
      if (depth > 0) serve_all(depth - 1, true);
    }
    serve_chains();
    for (size_t i = barriers_.size(); i-- > 0;) {
      Barriers fewer = barriers_;
      fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(i));
      adopt_if_enough(std::move(fewer), barriers_[i].cause);
    }
    for (size_t i = 0; i < barriers_.size(); i++) {
      if (threads_at(a_, *barriers_[i].place) <= kWarpSize || a_.function.kind != ir::FunctionKind::Kernel)
        continue;
      Barriers narrower = barriers_;
      narrower[i].within_warps = true;
      adopt_if_enough(std::move(narrower), barriers_[i].cause);
    }
    std::erase_if(barriers_, [](const Barrier& barrier) { return !barrier.cause; });
    return barriers_;
  }

 private:
  void serve_all(size_t depth, bool carried) {
    for (const Access& access : a_.trace.accesses) {
      if (access.at.context->loops.size() < depth + (carried ? 1 : 0)) continue;
      const auto now = [&](const Hazard& hazard) {
        return hazard.depth == depth && hazard.carried == carried && wanted_(hazard);
      };
      for (const Hazard& hazard : hazards_.ending_at(access, barriers_, now)) {
        if (!hazards_.is_ordered(hazard, barriers_)) serve(hazard);
      }
    }
  }

  // Where part of a block arrives at a latch for the rest, the block's barriers help to order other blocks
  // too.
  void serve_chains() {
    if (!a_.trace.has_narrow_arrivals) return;
    for (const Hazard& hazard : hazards_.across_blocks()) {
      if (!wanted_(hazard)) continue;
      if (!hazards_.is_ordered(hazard, barriers_)) serve(hazard);
      if (hazards_.is_ordered(hazard, barriers_)) chained_.push_back(hazard);
    }
  }

  void serve(const Hazard& hazard) {
    Barriers together = barriers_;
    for (const Collective* gap : candidates(hazard)) {
      if (!rules_out(a_, divergence(a_, *gap))) continue;
      const Barrier added{gap, false, hazard};
      Barriers alone = with_barrier(barriers_, added);
      if (hazards_.is_ordered(hazard, alone)) {
        barriers_ = std::move(alone);
        return;
      }
      together = with_barrier(std::move(together), added);
    }
    // Where no gap is on every path, several may be. Those that are needless go later.
    if (hazards_.is_ordered(hazard, together)) barriers_ = std::move(together);
  }

  // The gaps between the accesses, best first, with only the best of those that would do the same.
  std::vector<const Collective*> candidates(const Hazard& hazard) const {
    const Point& first = hazard.first->at;
    const Point& second = hazard.second->at;
    std::vector<const Collective*> gaps;
    for (const Collective& gap : a_.trace.gaps) {
      const bool after = gap.at.position > first.position;
      const bool before = gap.at.position < second.position;
      if (hazard.carried ? common_depth(gap.at, first) > hazard.depth : after && before) gaps.push_back(&gap);
    }
    const auto rank = [&](const Collective* gap) {
      const bool before = gap->at.position < second.position;
      const bool between = before || gap->at.position > first.position;
      return std::tuple(!between, gap->at.context->loops.size(), gap->at.context->branches,
                        threads_at(a_, *gap), !before, -gap->at.position);
    };
    std::ranges::sort(gaps, {}, rank);
    std::set<std::tuple<Term, Term, Term, std::vector<LoopId>, bool>> seen;
    std::erase_if(gaps, [&](const Collective* gap) {
      const bool is_taken = std::ranges::binary_search(barriers_, gap->at.position, {}, &Barrier::position);
      return is_taken || !seen.emplace(gap->at.condition, gap->group.first, gap->group.size,
                                       gap->at.context->loops, gap->at.position < second.position)
                              .second;
    });
    return gaps;
  }

  // Only an inserted barrier, which has a cause, may be changed. That cause usually decides it at once.
  void adopt_if_enough(Barriers proposal, std::optional<Hazard> cause) {
    if (!cause || !hazards_.is_ordered(*cause, proposal)) return;
    for (const Access& access : a_.trace.accesses) {
      for (const Hazard& hazard : hazards_.ending_at(access, proposal, wanted_)) {
        if (!hazards_.is_ordered(hazard, proposal)) return;
      }
    }
    const auto stays_ordered = [&](const Hazard& hazard) { return hazards_.is_ordered(hazard, proposal); };
    if (std::ranges::all_of(chained_, stays_ordered)) barriers_ = std::move(proposal);
  }

  const Analysis& a_;
  Hazards& hazards_;
  Barriers barriers_;
  HazardFilter wanted_;
  std::vector<Hazard> chained_;  // Those across blocks that must stay ordered.
};

}  // namespace

Placement place_barriers(const Analysis& a, Hazards& hazards, const Barriers& written) {
  const auto place = [&](const Barriers& fixed, const HazardFilter& wanted) {
    const auto is_served_in_a_gap = [&](const Hazard& hazard) {
      return (!hazard.is_with_clearing() || hazard.first->storage != hazard.second->storage) &&
             wanted(hazard);
    };
    return BarrierSearch(a, hazards, fixed, is_served_in_a_gap).run();
  };
  // Under --no-auto-sync, the compiler still answers for reusing shared memory, and for storage of its own.
  const auto is_inserted_for = [&](const Hazard& hazard) {
    return a.options.auto_sync || hazards.is_reuse(hazard) ||
           (hazard.first->offset && a.function[hazard.first->storage].info<ir::StorageInfo>().internal);
  };
  Placement placement;
  placement.inserted = place(
      written, [&](const Hazard& hazard) { return is_inserted_for(hazard) && !hazard.is_with_clearing(); });

  // What clearing takes comes on top of what the program needs, and changes none of it. It is kept from its
  // own storage's uses at the declaration, and from other storage that has had the bytes, or will have, in
  // the gaps.
  Barriers for_clearing;
  bool clears = false;
  for (const auto& [before, after] : a.trace.clearings) {
    if (!hazards.is_cleared(before.at.op)) continue;
    clears = true;
    if (threads_at(a, before) == 1) continue;
    if (!before.at.context->loops.empty()) for_clearing.push_back({&before});
    for_clearing.push_back({&after});
  }
  if (clears) {
    Barriers fixed = written;
    for (const Barrier& barrier : placement.inserted)
      fixed = with_barrier(std::move(fixed), {barrier.place, barrier.within_warps});
    std::ranges::copy(place(fixed, &Hazard::is_with_clearing), std::back_inserter(placement.inserted));
    std::ranges::copy(for_clearing, std::back_inserter(placement.inserted));
  }
  if (!a.options.auto_sync) placement.missing = place(written, std::not_fn(is_inserted_for));
  return placement;
}

}  // namespace safecuda::checker
