// The race proof: takes the proposed barriers as if the user had written them, and checks every hazard.
#include "base/error.h"
#include "checker/prove/proofs.h"
#include "checker/prove/races/hazards.h"

namespace safecuda::checker {
namespace {

bool may_hold_a_barrier(const Trace& trace, const Collective* place) {
  return std::ranges::any_of(trace.gaps, [&](const Collective& gap) { return &gap == place; }) ||
         std::ranges::any_of(trace.clearings, [&](const Clearing& sides) {
           return &sides.before == place || &sides.after == place;
         });
}

}  // namespace

Barriers written_barriers(const Analysis& a) {
  Barriers barriers;
  for (const Collective& place : a.trace.collectives) {
    if (const auto* info = std::get_if<ir::BarrierInfo>(&a.function[place.at.op].attribute))
      barriers.push_back({&place, info->reach == ir::BarrierReach::Warp});
  }
  return barriers;
}

Barriers prove_races(const Analysis& a, std::set<ir::OpId> cleared) {
  prove_seats(a);
  Hazards hazards(a, std::move(cleared));
  const auto is_race = [&](const Hazard& hazard, const Barriers& barriers, const Collective* gap) {
    const Question race = hazards.race(hazard, barriers);
    return !require(a, claim::Ordered{hazard, gap},
                    (hazard.second->writes ? hazard.second : hazard.first)->at, race, examine(a, race));
  };
  const Barriers written = written_barriers(a);
  const Placement proposal = a.advisor.place_barriers(a, hazards, written);
  Barriers barriers = written;
  for (const Barrier& barrier : proposal.inserted) {
    if (!may_hold_a_barrier(a.trace, barrier.place) ||
        std::ranges::count(barriers, barrier.place, &Barrier::place) > 0)
      throw InternalError("a barrier is proposed where there is no room for one");
    require(a, claim::Plain::Converges, barrier.place->at, divergence(a, *barrier.place));
    barriers = with_barrier(std::move(barriers), barrier);
  }
  // A barrier that the user has to write is assumed once it has failed the function, so that it does so once.
  for (const Barrier& missing : proposal.missing) {
    if (missing.cause && is_race(*missing.cause, written, missing.place))
      barriers = with_barrier(std::move(barriers), missing);
  }

  // One race in an array usually has many faces, and the first is enough.
  std::set<ir::OpId> racy;
  const auto verify = [&](const Hazard& hazard, const Barriers& known) {
    const ir::OpId storage = hazard.second->storage;
    if (!racy.contains(storage) && !hazards.is_ordered(hazard, known) && is_race(hazard, known, nullptr))
      racy.insert(storage);
  };
  // Within a block, lowering needs a Barrier of the ir to hang its waits and fences on.
  Barriers with_rings = barriers;
  for (const auto& [id, ring] : a.trace.rings) {
    for (const Collective& place : ring.barriers) with_rings.push_back({&place});
  }
  for (const Hazard& hazard : hazards.across_blocks()) verify(hazard, with_rings);
  for (const Access& access : a.trace.accesses) {
    for (const Hazard& hazard : hazards.ending_at(access, barriers)) verify(hazard, barriers);
  }
  return proposal.inserted;
}

}  // namespace safecuda::checker
