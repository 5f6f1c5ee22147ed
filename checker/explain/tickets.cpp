#include "checker/explain/tickets.h"

namespace safecuda::checker {

void note_unproved_ticket(const Analysis& a, const Access& access, Diagnostic& diagnostic) {
  const Terms& t = a.terms;
  for (const Term coordinate : access.coordinates) {
    for (const Term use : applications(t, coordinate, kData)) {
      const ir::OpId id = t[t[use].leaf()].op;
      const auto is_about = [&](const Law& law) { return t[law.patterns[0]].leaf() == t[use].leaf(); };
      if (!id || a.function[id].kind != ir::OpKind::Atomic ||
          a.function[id].info<ir::AccessInfo>().atomic != ir::AtomicKind::Add ||
          std::ranges::any_of(t.laws(), is_about))
        continue;
      diagnostic.notes.push_back({a.function[id].span, "this may give one number twice"});
      diagnostic.remarks.emplace_back(
          "`atomic_add` gives different numbers if no other kind of atomic writes its cell, and if all that "
          "is added cannot wrap round: bound each size by itself with `requires`, make the cell a `long`, or "
          "`take` from a `counter`");
      return;
    }
  }
}

}  // namespace safecuda::checker
