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
  const auto verify = [&](const Hazard& hazard) {
    const ir::OpId storage = hazard.second->storage;
    if (racy.contains(storage) || hazards.is_ordered(hazard, barriers)) return;
    if (report_race(analysis, hazards, hazard, barriers)) racy.insert(storage);
  };
  for (const Hazard& hazard : hazards.across_blocks()) verify(hazard);
  for (const Access& access : analysis.trace.accesses) {
    for (const Hazard& hazard : hazards.ending_at(access, barriers)) verify(hazard);
  }
}

}  // namespace safecuda::checker
