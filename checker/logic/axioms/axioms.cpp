#include "checker/logic/axioms/axioms.h"

#include <set>

#include "checker/logic/axioms/laws.h"
#include "checker/logic/axioms/lemmas.h"
#include "checker/logic/rewrite.h"

namespace safecuda::checker {
namespace {

constexpr int kRoundsOfSums = 2;  // An addend may hold the sum of an inner loop.

std::vector<Term> exits_in(const Terms& t, Term formula) {
  std::vector<Term> exits = applications(t, formula, kExit | kData);
  std::erase_if(exits, [&](Term leaf) { return !t.exit_rule(leaf); });
  return exits;
}

Term goes_on(Terms& t, Term last, Term iteration) {
  return goes_on_after(t, *t.exit_rule(last), t[last].args, iteration);
}

// An exit stops at the top of its range, whatever its loop would do there. A loop that is entered cannot
// go on from there, but the leaf has a value for inputs with which none is, such as a step of 0.
Term stops_at(Terms& t, Term last) {
  return t.implies(t.lt(last, t.constant(t.range(last).high)), t.negation(goes_on(t, last, last)));
}

Term ends_before(Terms& t, Term early, Term late) {
  return t.implies(t.lt(early, late), t.all({stops_at(t, early), goes_on(t, late, early)}));
}

Term ends_of_one_loop(Terms& t, Occasion occasion) {
  std::vector<Term> instances;
  const std::vector<Term> exits = exits_in(t, occasion.formula);
  for (const Term early : exits) {
    for (const Term late : exits) {
      if (late != early && t[late].leaf() == t[early].leaf())
        instances.push_back(ends_before(t, early, late));
    }
  }
  return t.all(instances);
}

// The trace has the definition of an exit too, but only until the loops around its loop end.
Term ends_of_any_loops(Terms& t, Occasion occasion) {
  std::vector<Term> instances;
  const std::vector<Term> exits = exits_in(t, occasion.formula);
  const Term zero = t.constant(0);
  for (const Term early : exits) {
    instances.push_back(t.all(
        {stops_at(t, early), t.implies(t.lt(zero, early), t.all({goes_on(t, early, zero),
                                                                 goes_on(t, early, t.add(early, -1))}))}));
    for (const Term late : exits) {
      if (late != early) instances.push_back(ends_before(t, early, late));
    }
  }
  return t.all(instances);
}

Term earlier_iterations(Terms& t, Occasion occasion) {
  std::vector<Term> instances;
  const Term iteration = t.constant(std::max<Wide>(occasion.iteration, 0));
  for (const Term last : exits_in(t, occasion.formula))
    instances.push_back(t.implies(t.lt(iteration, last), goes_on(t, last, iteration)));
  return t.all(instances);
}

// A take's arguments are its amount, the number of keys that name its counter, those keys, and then what
// tells it from the other takes of its operation.
Term disjoint_takes(Terms& t, Occasion occasion) {
  std::vector<Term> takes = applications(t, occasion.formula, kTaken);
  std::erase_if(takes, [&](Term leaf) { return t[t[leaf].leaf()].role != Role::Taken; });
  const auto agree = [&](const Node& a, const Node& b, size_t count) {
    std::vector<Term> same;
    for (size_t i = 1; i < count; i++) same.push_back(t.eq(a.args[i], b.args[i]));
    return t.all(same);
  };
  const Term limit = t.constant(ir::kCounterLimit);
  std::vector<Term> instances;
  for (size_t i = 0; i < takes.size(); i++) {
    for (size_t j = 0; j < i; j++) {
      const Node& a = t[takes[i]];
      const Node& b = t[takes[j]];
      if (a.args[1] != b.args[1]) continue;
      const Term same_counter = agree(a, b, 2 + static_cast<size_t>(t[a.args[1]].value));
      const Term same_take = a.leaf() == b.leaf() ? agree(a, b, a.args.size()) : t.boolean(false);
      instances.push_back(
          t.any({t.negation(same_counter), same_take, t.le(limit, takes[i]), t.le(limit, takes[j]),
                 t.le(t.add(takes[i], a.args[0]), takes[j]), t.le(t.add(takes[j], b.args[0]), takes[i])}));
    }
  }
  return t.all(instances);
}

// Of two applications of one sum.
Term grows_between(Terms& t, Term earlier, Term later) {
  const std::vector<Term>& mine = t[earlier].args;
  const std::vector<Term>& theirs = t[later].args;
  std::vector<Term> comes_first{t.not_negative(mine[0]), t.lt(mine[0], theirs[0])};
  for (size_t i = 1; i < mine.size(); i++) comes_first.push_back(t.eq(mine[i], theirs[i]));
  const Term next = t.add(earlier, addend_of(t, *t.sum_rule(earlier), mine, mine[0]));
  return t.implies(
      t.all(comes_first),
      t.all({t.le(next, later), t.implies(t.eq(t.add(mine[0], 1), theirs[0]), t.le(later, next))}));
}

Term steps_of_sums(Terms& t, Occasion occasion) {
  std::vector<Term> instances;
  std::set<Term> related;
  for (int round = 0; round < kRoundsOfSums; round++) {
    for (const Term sum : applications(t, round == 0 ? occasion.formula : t.all(instances), kData)) {
      if (!t.sum_rule(sum) || related.contains(sum)) continue;
      const Term count = t.max(t[sum].args[0], t.constant(0));
      const Term first = addend_of(t, *t.sum_rule(sum), t[sum].args, t.constant(0));
      instances.push_back(t.implies(t.zero(count), t.zero(sum)));
      instances.push_back(t.implies(t.eq(count, t.constant(1)), t.eq(sum, first)));
      instances.push_back(t.implies(t.lt(t.constant(1), count), t.le(first, sum)));
      for (const Term other : related) {
        if (t[other].leaf() == t[sum].leaf())
          instances.insert(instances.end(), {grows_between(t, sum, other), grows_between(t, other, sum)});
      }
      related.insert(sum);
    }
  }
  return t.all(instances);
}

Term sums_of_equal_addends(Terms& t, Occasion occasion) {
  std::vector<Term> instances;
  for (const Term sum : applications(t, occasion.formula, kData)) {
    const SumRule* rule = t.sum_rule(sum);
    if (!rule || contains(t, rule->addend, rule->iteration)) continue;
    const Term addend = addend_of(t, *rule, t[sum].args, t.constant(0));
    instances.push_back(t.eq(sum, t.mul(t.max(t[sum].args[0], t.constant(0)), addend)));
  }
  return t.all(instances);
}

// A load's last arguments are its coordinates. The others name the last write, and play no part in a fact,
// since nothing writes an array that has one.
Term coordinate_of(const Terms& t, const FactRule& rule, Term load, size_t axis) {
  return t[load].args.at(t[load].args.size() - rule.extents.size() + axis);
}

// A leaf has a value at any coordinates, and a fact speaks only of those inside the array.
Term is_element(Terms& t, const FactRule& rule, Term load) {
  std::vector<Term> inside;
  for (size_t axis = 0; axis < rule.extents.size(); axis++) {
    const Term at = coordinate_of(t, rule, load, axis);
    inside.push_back(t.all({t.not_negative(at), t.lt(at, rule.extents[axis])}));
  }
  return t.all(inside);
}

// What `ascending` or `distinct` says of two loads, in this order.
Term of_two_loads(Terms& t, const FactRule& rule, Term a, Term b) {
  std::vector<Term> in_one_array{is_element(t, rule, a), is_element(t, rule, b)};
  std::vector<Term> same_place;
  Term distance;
  for (size_t axis = 0; axis < rule.extents.size(); axis++) {
    distance = t.sub(coordinate_of(t, rule, b, axis), coordinate_of(t, rule, a, axis));
    (axis < rule.owner_axes ? in_one_array : same_place).push_back(t.zero(distance));
  }
  const Term claim = rule.kind == ir::FactKind::Ascending
                         ? t.implies(t.not_negative(distance), t.le(a, b))
                         : t.implies(t.all({t.not_negative(a), t.eq(a, b)}), t.all(same_place));
  return t.implies(t.all(in_one_array), claim);
}

Term facts_of_arrays(Terms& t, Occasion occasion) {
  std::vector<Term> instances;
  for (const FactRule& rule : t.fact_rules()) {
    std::vector<Term> loads = applications(t, occasion.formula, kData);
    std::erase_if(loads, [&](Term load) { return t[load].leaf() != rule.leaf; });
    for (const Term a : loads) {
      if (rule.kind == ir::FactKind::Within)
        instances.push_back(
            t.implies(is_element(t, rule, a), t.all({t.le(rule.bounds[0], a), t.lt(a, rule.bounds[1])})));
      for (const Term b : loads) {
        // `distinct` says the same of both orders.
        if (rule.kind == ir::FactKind::Ascending ? a != b : rule.kind == ir::FactKind::Distinct && a < b)
          instances.push_back(of_two_loads(t, rule, a, b));
      }
    }
  }
  return t.all(instances);
}

template <Breadth kBreadth>
Term lemmas(Terms& t, Occasion occasion) {
  return lemmas_for(t, occasion.formula, kBreadth);
}

}  // namespace

const std::vector<Axiom>& axioms() {
  using enum Topic;
  static const std::vector<Axiom> kAxioms = {
      {"steps-of-sums",
       "A sum starts at 0, and each iteration adds its addend, which is not negative.",
       {Counts, ExactCounts},
       steps_of_sums},
      {"sums-of-equal-addends",
       "Adding one number so many times is a product.",
       {ExactCounts},
       sums_of_equal_addends},
      {"ends-of-one-loop",
       "If one thread leaves a loop before another, it stops where the other goes on.",
       {Control},
       ends_of_one_loop},
      {"ends-of-any-loops",
       "So it is of any two loops, and each goes on until its end and stops there.",
       {Counts, ExactCounts},
       ends_of_any_loops},
      {"earlier-iterations",
       "A loop goes on after each iteration before its last.",
       {WrongIteration},
       earlier_iterations},
      {"laws",
       "Ranks among votes grow. Where it is proved, tickets are apart and a load gives what was stored.",
       {Meeting, Counts, ExactCounts},
       instances_of_laws},
      {"disjoint-takes",
       "Takes do not overlap until their counter saturates. One that is never made counts as saturated.",
       {Meeting},
       disjoint_takes},
      {"facts-of-arrays",
       "The launcher has tested `ascending`, `distinct` and `within` on all the elements of their arrays.",
       {None, Control, Meeting, Counts, ExactCounts},
       facts_of_arrays},
      {"chosen-lemmas",
       "The sign of a product, and the meaning of a division, for any two terms that a search names.",
       {ChosenLemmas},
       [](Terms& t, Occasion occasion) { return statement_of(t, occasion.chosen); }},
      {"local-lemmas",
       "Signs and sizes of products, quotients and bits, for each comparison.",
       {Products},
       lemmas<Breadth::Local>},
      {"joint-lemmas",
       "The same, and multiplying by one factor keeps or reverses an order.",
       {JointProducts},
       lemmas<Breadth::Joint>},
  };
  return kAxioms;
}

Term axioms_for(Terms& terms, Occasion occasion, Topic topic) {
  const Term given = occasion.formula;
  Term instances = terms.boolean(true);
  for (const Axiom& axiom : axioms()) {
    if (std::ranges::count(axiom.topics, topic) == 0) continue;
    if (!terms.is(instances, true)) occasion.formula = terms.all({given, instances});
    instances = terms.all({instances, axiom.instances(terms, occasion)});
  }
  return instances;
}

}  // namespace safecuda::checker
