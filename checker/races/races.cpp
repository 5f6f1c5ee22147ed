#include "checker/races/races.h"

#include "checker/races/placement.h"
#include "checker/races/verify.h"

namespace safecuda::checker {
namespace {

Barriers written_barriers(const Analysis& a) {
  Barriers barriers;
  for (const Collective& place : a.trace.collectives) {
    const ir::Op& op = a.function[place.at.op];
    if (op.kind != ir::OpKind::Barrier) continue;
    barriers.push_back({&place, op.info<ir::BarrierInfo>().reach == ir::BarrierReach::Warp});
  }
  return barriers;
}

void insert(const Analysis& a, const Barrier& barrier, const Hazard& cause) {
  ir::Op& op = a.function[barrier.place->at.op];
  op.kind = ir::OpKind::Barrier;
  op.attribute =
      ir::BarrierInfo{.reach = barrier.within_warps                            ? ir::BarrierReach::Warp
                               : barrier.place->group.unit == ir::Unit::Thread ? ir::BarrierReach::Group
                                                                               : ir::BarrierReach::Block,
                      .what = "an inserted barrier",
                      .after = a.function[cause.first->at.op].span,
                      .before = a.function[cause.second->at.op].span};
}

}  // namespace

void check_races(const Analysis& analysis) {
  Hazards hazards(analysis);
  const Barriers written = written_barriers(analysis);
  const auto is_inserted_for = [&](const Hazard& hazard) {
    return analysis.options.auto_sync || hazards.is_hidden(hazard);
  };
  const Barriers placed = place_barriers(analysis, hazards, written, is_inserted_for);

  // The barriers that the user has to write are assumed once reported, so that each is reported once.
  Barriers assumed = placed;
  if (!analysis.options.auto_sync) {
    for (const Barrier& missing : place_barriers(analysis, hazards, written, std::not_fn(is_inserted_for))) {
      if (missing.cause && report_race(analysis, hazards, *missing.cause, written, missing.place)) {
        assumed = with_barrier(std::move(assumed), missing);
      }
    }
  }
  verify_barriers(analysis, hazards, assumed);
  for (const Barrier& barrier : placed) {
    if (barrier.cause) insert(analysis, barrier, *barrier.cause);
  }
}

}  // namespace safecuda::checker
