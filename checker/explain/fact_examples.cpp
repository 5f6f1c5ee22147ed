// Keeps examples to launches that exist. The axioms speak only of the elements that a formula loads, and the
// rest of each array must fit among them: three distinct elements are not within(a, 0, 2).
#include "checker/explain/examples.h"
#include "checker/explain/witness.h"

namespace safecuda::checker {
namespace {

bool has_fact(const Terms& t, LeafId leaf, ir::FactKind kind) {
  return std::ranges::any_of(t.fact_rules(),
                             [&](const FactRule& rule) { return rule.leaf == leaf && rule.kind == kind; });
}

Term room_within_bounds(Terms& t, const FactRule& lower, const FactRule& upper) {
  const Term count = t.product(lower.extents);
  const Term values = t.sub(upper.bounds[1], lower.bounds[0]);
  const Term has_one = t.implies(t.lt(t.constant(0), count), t.lt(t.constant(0), values));
  if (!has_fact(t, lower.leaf, ir::FactKind::Distinct)) return has_one;
  const Term may_pad = t.lt(lower.bounds[0], t.constant(0));
  return t.all({has_one, t.any({may_pad, t.le(count, t.max(values, t.constant(0)))})});
}

// Past its padding, an array that is both ascending and distinct rises with each element.
Term room_to_rise(Terms& t, const FactRule& rule, Term formula) {
  std::vector<Term> loads = applications(t, formula, kData);
  std::erase_if(loads, [&](Term load) { return t[load].leaf() != rule.leaf; });
  const Term last = t.add(rule.extents[0], -1);
  std::vector<Term> conditions;
  for (const Term load : loads) {
    const Term at = t[load].args.back();
    const Term rises = t.all({t.not_negative(at), t.le(at, last), t.not_negative(load)});
    for (const Term later : loads) {
      const Term there = t[later].args.back();
      conditions.push_back(t.implies(t.all({rises, t.le(at, there), t.le(there, last)}),
                                     t.le(t.sub(there, at), t.sub(later, load))));
    }
    for (const FactRule& within : t.fact_rules()) {
      if (within.leaf != rule.leaf || within.kind != ir::FactKind::Within) continue;
      conditions.push_back(t.implies(rises, t.lt(t.add(load, t.sub(last, at)), within.bounds[1])));
      conditions.push_back(t.implies(t.all({rises, t.not_negative(within.bounds[0])}),
                                     t.le(t.add(within.bounds[0], at), load)));
    }
  }
  return t.all(conditions);
}

}  // namespace

bool misses_its_array(const Terms& t, Term load, Model& model) {
  const auto rule = std::ranges::find(t.fact_rules(), t[load].leaf(), &FactRule::leaf);
  if (rule == t.fact_rules().end()) return false;
  const auto is_inside = [&](Term at, Term extent) {
    return model.value(at) >= 0 && model.value(at) < model.value(extent);
  };
  return !std::ranges::equal(std::span(t[load].args).last(rule->extents.size()), rule->extents, is_inside);
}

Term room_for_elements(Terms& t, Term formula) {
  std::vector<Term> conditions;
  for (const FactRule& rule : t.fact_rules()) {
    if (rule.owner_axes > 0) continue;
    if (rule.kind == ir::FactKind::Ascending && has_fact(t, rule.leaf, ir::FactKind::Distinct))
      conditions.push_back(room_to_rise(t, rule, formula));
    for (const FactRule& other : t.fact_rules()) {
      if (other.leaf == rule.leaf && rule.kind == ir::FactKind::Within && other.kind == ir::FactKind::Within)
        conditions.push_back(room_within_bounds(t, rule, other));
    }
  }
  return t.all(conditions);
}

std::optional<Model> convincing_example(const Analysis& a, const Question& question) {
  Terms& t = a.terms;
  const Term room = room_for_elements(t, question.fault);
  if (t.is(room, true)) return Witness(a, question).find_convincing();
  Question roomy = question;
  roomy.facts.push_back(room);
  if (std::optional<Model> found = Witness(a, roomy).find_convincing()) return found;
  return search(a, t.all({a.prover.with_axioms(roomy.fault, roomy.topic), t.all(roomy.facts)}), Effort::Full)
      .model;
}

}  // namespace safecuda::checker
