#include "checker/place/cursors.h"

#include "checker/logic/rewrite.h"

namespace safecuda::checker {

// After `x += min(width - x % width, end - x)`, the cursor is in the next row unless the loop is
// over.
std::vector<Term> guess_rows(Terms& t, const Probe& probe, const Carried& variable) {
  const Term x = variable.placeholder;
  std::vector<Term> tests = t.conjuncts(probe.finishes);
  std::erase_if(tests, [&](Term test) { return !t.side_of(test) || !contains(t, test, x); });
  if (tests.empty()) return {};

  std::set<Term> widths;
  visit_subterms(t, variable.next, [&](Term term) {
    const Node node = t[term];
    const bool by_constant = node.kind == Kind::Div || node.kind == Kind::Mod;
    if ((by_constant || node.kind == Kind::Quotient || node.kind == Kind::Remainder) && node.args[0] == x)
      widths.insert(by_constant ? t.constant(node.value) : node.args[1]);
    return t.has(term, kPlaceholder);
  });
  std::vector<Term> guesses;
  for (const Term width : widths) {
    if (t.has(width, kPlaceholder) || contains(t, width, probe.iteration)) continue;
    const Term row = t.add(t.quotient(variable.start, width), probe.iteration);
    guesses.push_back(t.implies(t.all(tests), t.eq(t.quotient(x, width), row)));
  }
  return guesses;
}

}  // namespace safecuda::checker
