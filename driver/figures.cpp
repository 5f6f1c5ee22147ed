#include "driver/figures.h"

#include <set>

namespace safecuda::driver {
namespace {

// An operation's span, after those of the calls around it. One index may need several Checks.
using Place = std::vector<Span>;

void collect_checks(const ir::Function& function, const ir::Region& region, Place& place,
                    std::set<Place>& checks) {
  for (const ir::OpId id : region) {
    const ir::Op& op = function[id];
    const bool is_check = op.kind == ir::OpKind::Check && !op.info<ir::CheckInfo>().proved;
    const bool names_the_place = is_check || op.kind == ir::OpKind::Call;
    if (names_the_place) place.push_back(op.span);
    if (is_check) checks.insert(place);
    for (const ir::Region& inner : op.regions) collect_checks(function, inner, place, checks);
    if (names_the_place) place.pop_back();
  }
}

}  // namespace

Figures figures_of(const ir::Function& checked) {
  Figures figures;
  ir::walk(checked, checked.body, [&](ir::OpId id) {
    const auto* barrier = std::get_if<ir::BarrierInfo>(&checked[id].attribute);
    figures.barriers += barrier != nullptr && !barrier->for_clearing;
  });
  Place place;
  std::set<Place> checks;
  collect_checks(checked, checked.body, place, checks);
  figures.runtime_checks = static_cast<int>(checks.size());
  return figures;
}

}  // namespace safecuda::driver
