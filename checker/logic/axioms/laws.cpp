#include "checker/logic/axioms/laws.h"

#include "checker/logic/rewrite.h"

namespace safecuda::checker {
namespace {

constexpr int kRoundsOfLaws = 3;  // An instance may hold what another law speaks of.
constexpr Traits kIds = kThread | kBlock | kIteration;

// A law holds for any values of its symbols, so a poor match costs only its use.
Term instance_of(Terms& t, const Law& law, const std::vector<Term>& uses) {
  Rewriter instance(t, kIds);
  std::vector<Term> in_range;
  const auto thread_in = [&](Term term) {
    const std::vector<Term> leaves = applications(t, term, kThread);
    return leaves.empty() ? Term{} : leaves.front();
  };
  for (size_t i = 0; i < uses.size(); i++) {
    const Node& pattern = t[law.patterns[i]];
    const Node& use = t[uses[i]];
    if (use.leaf() != pattern.leaf() || use.args.size() != pattern.args.size()) return t.boolean(true);
    for (size_t j = 0; j < use.args.size(); j++) {
      const bool is_id = t.has(pattern.args[j], kIds) && t[pattern.args[j]].args.empty();
      const Term symbol = is_id ? pattern.args[j] : thread_in(pattern.args[j]);
      const Term value = is_id ? use.args[j] : thread_in(use.args[j]);
      if (!symbol || !value || !t[symbol].args.empty()) continue;
      instance.replace(symbol, value);
      in_range.push_back(t.inside(value, t.range(symbol)));
    }
  }
  return t.implies(t.all(in_range), instance(law.claim));
}

}  // namespace

Term instances_of_laws(Terms& t, Occasion occasion) {
  std::vector<Term> instances;
  std::vector<Term> seen;
  for (int round = 0; round < kRoundsOfLaws && !t.laws().empty(); round++) {
    for (const Term use : applications(t, round == 0 ? occasion.formula : t.all(instances), kData)) {
      const auto is_named = [&](const Law& law) { return t[law.patterns[0]].leaf() == t[use].leaf(); };
      if (seen.size() == kMostLawful || std::ranges::count(seen, use) > 0 ||
          std::ranges::none_of(t.laws(), is_named))
        continue;
      for (const Law& law : t.laws()) {
        if (law.patterns.size() == 1) instances.push_back(instance_of(t, law, {use}));
        for (const Term other : law.patterns.size() == 2 ? seen : std::vector<Term>{})
          instances.push_back(instance_of(t, law, {use, other}));
      }
      seen.push_back(use);
    }
  }
  return t.all(instances);
}

Term application_for(const Terms& t, Term term, ir::OpId op) {
  std::vector<Term> uses = applications(t, term, kData);
  std::erase_if(uses, [&](Term use) { return t[t[use].leaf()].op != op; });
  return uses.empty() ? Term{} : uses.back();
}

Term exit_seen_from(Terms& t, Term last, Term iteration) {
  if (!t.exit_rule(last)) return t.boolean(true);
  const Term goes_on = goes_on_after(t, *t.exit_rule(last), t[last].args, iteration);
  return t.implies(t.inside(iteration, {0, t.range(last).high - 1}),
                   t.all({t.implies(t.lt(iteration, last), goes_on),
                          t.implies(goes_on, t.negation(t.eq(iteration, last)))}));
}

}  // namespace safecuda::checker
