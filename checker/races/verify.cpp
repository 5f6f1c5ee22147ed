#include "checker/races/verify.h"

#include <set>

#include "base/error.h"
#include "checker/uniformity.h"

namespace safecuda::checker {

void verify_barriers(const Analysis& analysis, Hazards& hazards, const Barriers& barriers) {
  for (const Barrier& barrier : barriers) {
    if (barrier.cause && !is_uniform(analysis, *barrier.place))
      throw InternalError("a barrier was placed where control varies");
  }
  // One race in an array usually has many faces, and the program is rejected on the first.
  std::set<ir::OpId> racy;
  const auto verify = [&](const Hazard& hazard, const Barriers& known) {
    const ir::OpId storage = hazard.second->storage;
    if (racy.contains(storage) || hazards.is_ordered(hazard, known)) return;
    if (report_race(analysis, hazards, hazard, known)) racy.insert(storage);
  };
  // Within a block, lowering needs a Barrier of the ir to hang its waits and fences on.
  Barriers with_rings = barriers;
  for (const auto& [id, ring] : analysis.trace.rings) {
    for (const Collective& place : ring.barriers) with_rings.push_back({&place});
  }
  for (const Hazard& hazard : hazards.across_blocks()) verify(hazard, with_rings);
  for (const Access& access : analysis.trace.accesses) {
    for (const Hazard& hazard : hazards.ending_at(access, barriers)) verify(hazard, barriers);
  }
}

}  // namespace safecuda::checker
