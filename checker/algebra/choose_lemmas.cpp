#include "checker/algebra/choose_lemmas.h"

#include <ranges>

#include "checker/algebra/equations.h"
#include "checker/logic/rewrite.h"

namespace safecuda::checker {
namespace algebra {
namespace {

// For each of the three parts of a search. A step takes a few microseconds.
constexpr int kSteps = 4000;
constexpr size_t kLikelyClaims = 2;
constexpr int kDetoursOfAClaim = 2;

// The conjuncts, with those that follow because all the other alternatives are denied.
std::vector<Term> settled_conjuncts(Terms& t, Term formula) {
  for (Term before; before != formula && !t.is(formula, false);) {
    before = formula;
    std::vector<Term> parts = t.conjuncts(formula);
    for (Term& part : parts) {
      if (t[part].kind == Kind::Not && t[t[part].args[0]].kind == Kind::And)
        part = t.negation(t.without(t[part].args[0], before));
    }
    formula = t.all(parts);
  }
  return t.conjuncts(formula);
}

class Search {
 public:
  Search(Terms& terms, Term formula)
      : t_(terms),
        conjuncts_(settled_conjuncts(terms, formula)),
        inequalities_(terms, notes_, {terms, notes_}) {
    std::vector<Term> defined;
    for (const Term conjunct : conjuncts_) {
      // An equation between flat indices would look like a bound on every one of them.
      if (!is_a_meeting(conjunct) || !t_.has(conjunct, kNonlinear)) inequalities_.learn().add(conjunct);
      // A fact that holds on another path is of no use, and nor is what it alone speaks of.
      const bool is_clause = t_[conjunct].kind == Kind::Not && t_[t_[conjunct].args[0]].kind == Kind::And;
      if (!is_clause || is_likely_claim(conjunct)) defined.push_back(conjunct);
    }
    visit_subterms(t_, t_.all(defined), [&](Term term) {
      if (t_[term].kind >= Kind::Div && t_[term].kind <= Kind::Min) undefined_.insert(term);
      if (t_[term].kind == Kind::Mod) remainders_.insert(term);
      if (t_[term].kind == Kind::Product) factors_.insert(t_[term].args.begin(), t_[term].args.end());
      return t_[term].kind != Kind::Table;
    });
  }

  std::vector<Note> run() {
    notes_.steps_left = kSteps;
    define_atoms();
    drop_needless_facts();
    notes_.steps_left = kSteps;
    follow_equations();
    const bool has_meeting = std::ranges::any_of(conjuncts_, [&](Term one) { return is_a_meeting(one); });
    notes_.steps_left = has_meeting ? kSteps / 10 : kSteps;
    refute_a_claim();
    return std::move(notes_.lemmas);
  }

 private:
  bool prove(const Poly& not_negative, int detours = 0) {
    return inequalities_.prove_briefly(not_negative, detours);
  }

  // An equation between indices, which is likelier to be the question than any inequality is.
  bool is_a_meeting(Term conjunct) const {
    if (t_[conjunct].kind != Kind::Zero) return false;
    const Node& side = t_[t_[conjunct].args[0]];
    return side.kind == Kind::Sum &&
           std::ranges::count_if(side.args, [&](Term part) { return varies(t_, part); }) > 1;
  }

  // A question is made last of all, so its terms are the newest.
  bool is_likely_claim(Term conjunct) const {
    return conjuncts_.end() - std::ranges::lower_bound(conjuncts_, conjunct) <=
           static_cast<ptrdiff_t>(kLikelyClaims);
  }

  // An atom's operands come before it, but a guard on the atom may be what bounds them.
  void define_atoms() {
    for (const Term atom : undefined_) add_plain_facts(atom);
    std::erase_if(undefined_, [&](Term atom) { return t_[atom].kind <= Kind::Mod && define(atom); });
    inequalities_.learn().propagate();
    for (const Term factor : factors_) find_sign(factor);
    for (size_t before = undefined_.size() + 1; undefined_.size() < before;) {
      before = undefined_.size();
      std::erase_if(undefined_, [&](Term atom) { return define(atom); });
    }
    for (const Division& division : divisions_) {
      if (!division.divisor.is_constant() && !bounded_.contains(division.quotient)) bound_quotient(division);
    }
  }

  // That a block's flat number is within the grid follows from its axes, and looks like a bound on any index.
  void drop_needless_facts() {
    const size_t before = notes_.lemmas.size();
    const auto is_by_block = [&](const auto& part) {
      return part.first.size() > 1 && varies(t_, part.first);
    };
    const auto is_of_grid = [&](Term atom) { return !t_.has(atom, kThread | kIteration | kData); };
    for (const Poly& fact : std::vector(inequalities_.known().facts())) {
      if (std::ranges::none_of(fact, is_by_block) || !std::ranges::all_of(fact.atoms(), is_of_grid)) continue;
      const auto adds_an_index = [&](const auto& part) { return part.second > 0 && varies(t_, part.first); };
      if (std::ranges::any_of(fact, adds_an_index)) continue;
      inequalities_.learn().forget(fact);
      if (!prove(fact)) inequalities_.learn().add(fact);
    }
    notes_.forget_from(before);
  }

  // It may take more than one fact, as in `h >= (rows - 1) * step + 1`.
  void find_sign(Term factor) {
    const Poly self(Monomial{factor});
    if (varies(t_, factor) || inequalities_.known().least(self) >= 0) return;
    for (const Poly& bound : {self - 1, self}) {
      if (!prove(bound)) continue;
      inequalities_.learn().add(bound);
      return inequalities_.learn().propagate();
    }
  }

  void add_plain_facts(Term atom) {
    const Node& node = t_[atom];
    const Poly self(Monomial{atom});
    const Poly operand(t_, node.args[0]);
    Known& known = inequalities_.learn();
    if (node.kind == Kind::Min) {
      known.add(operand - self);
      known.add(Poly(t_, node.args[1]) - self);
    } else if (node.kind == Kind::Wrap && known.least(operand) >= 0) {
      known.justify_least(operand);
      known.add(operand - self);
    }
  }

  bool define(Term atom) {
    const Node& node = t_[atom];
    if (node.kind == Kind::Min) return true;
    if (node.kind == Kind::Wrap || node.kind == Kind::Overflow) return unwrap(atom);
    const Term a = node.args[0];
    const bool floors = node.kind == Kind::Div || node.kind == Kind::Mod;
    const Term b = floors ? t_.constant(node.value) : node.args[1];
    const Division division{{t_, a},
                            {t_, b},
                            {t_, floors ? t_.div(a, node.value) : t_.quotient(a, b)},
                            {t_, floors ? t_.mod(a, node.value) : t_.remainder(a, b)}};
    if (std::ranges::count(divisions_, division.equation(), &Division::equation) > 0) return true;
    if (!floors &&
        !notes_.attempt([&] { return prove(division.divisor - 1, 1) && prove(division.dividend, 1); }))
      return false;
    divisions_.push_back(division);
    Known& known = inequalities_.learn();
    // A remainder that the formula does not speak of would only lead the search astray.
    if (floors && !remainders_.contains(t_.mod(a, node.value))) {
      known.add(division.dividend - division.quotient * node.value);
      known.add(division.quotient * node.value + node.value - 1 - division.dividend);
    } else {
      known.add_zero(division.equation());
    }
    if (!floors) {
      known.add(division.quotient);
      known.add(division.remainder);
      known.add(division.divisor - 1 - division.remainder);
    }
    if (!floors) known.propagate();
    if (division.divisor.is_constant()) return true;
    notes_.lemmas.push_back({Lemma::Rule::Division, division.dividend, division.divisor});
    bound_quotient(division);
    bound_remainder(division);
    return true;
  }

  // Under `i < m * n`, the quotient `i / n` is under m.
  void bound_quotient(const Division& division) {
    if (!varies(t_, division.dividend)) {
      notes_.product(Lemma::Rule::NotNegative, division.divisor - 1, division.quotient);
      inequalities_.learn().add(division.dividend - division.quotient);
      return;
    }
    // The length of a ragged row is data, and yet is a size to the threads that share the row.
    const auto is_index = [&](const Poly& poly) {
      return std::ranges::any_of(poly.atoms(), [&](Term atom) {
        return varies(t_, atom) && (t_[atom].kind != Kind::Apply || t_[t_[atom].leaf()].role != Role::Loaded);
      });
    };
    for (const Poly& bound : inequalities_.upper_bounds(division.dividend)) {
      for (const auto& [high, low] : long_divisions(bound, division.divisor)) {
        if (high == 0 || is_index(high) || is_index(low)) continue;
        const Poly limit = inequalities_.known().least(-low - 1) >= 0 ? high : high + 1;
        if (!bounded_[division.quotient].insert(limit).second ||
            !prove(limit * division.divisor - 1 - division.dividend))
          continue;
        notes_.product(Lemma::Rule::NotNegative, division.divisor, division.quotient - limit);
        inequalities_.learn().add(limit - 1 - division.quotient);
        inequalities_.learn().propagate();
      }
    }
  }

  // Where n is a multiple of 4, so is `4 * i % n`, which leaves room for a vector.
  void bound_remainder(const Division& division) {
    const size_t before = notes_.lemmas.size();
    Poly room = division.divisor * (division.quotient + 1) - division.dividend;
    for (const Poly& fact : inequalities_.known().facts()) {
      const auto& [monomial, coefficient] = *fact.begin();
      if (fact.size() != 1 || monomial.size() != 1 || coefficient > 0 || t_[monomial[0]].kind != Kind::Mod)
        continue;
      const Node& mod = t_[monomial[0]];
      const Poly factor = room.cofactor({mod.args[0]});
      const Poly zero = Poly(t_, mod.args[0]) - Poly(t_, t_.div(mod.args[0], mod.value)) * mod.value;
      notes_.product(Lemma::Rule::Zero, factor, zero);
      room = room - factor * zero;
    }
    const Wide alignment = gcd(room.content(), room.constant());
    if (alignment <= 1) return notes_.forget_from(before);
    notes_.lemmas.push_back({Lemma::Rule::Order, room, 0});
    inequalities_.learn().add(division.divisor - alignment - division.remainder);
  }

  // A wrap moves a number by the size of its type, so a guard on the result may show that there was none.
  bool unwrap(Term atom) {
    const Interval type = t_.range(atom);
    const Poly self(Monomial{atom});
    const Poly exact(t_, t_[atom].args[0]);
    const Wide most = type.high - type.low;
    const bool fits = notes_.attempt([&] {
      return (prove(exact - type.low) || prove(most - self + exact)) &&
             (prove(type.high - exact) || prove(most - exact + self));
    });
    if (!fits) return false;
    unwrapped_[atom] = exact;
    inequalities_.learn().add_zero(self - exact);
    inequalities_.learn().propagate();
    return true;
  }

  void follow_equations() {
    std::vector<Poly> zeros;
    for (const Term conjunct : conjuncts_) {
      if (t_[conjunct].kind == Kind::Zero && varies(t_, conjunct))
        zeros.emplace_back(t_, t_[conjunct].args[0]);
    }
    if (zeros.empty()) return;
    std::vector<Division> undone = divisions_;
    std::erase_if(undone, [&](const Division& division) { return !varies(t_, division.dividend); });
    if (std::ranges::all_of(undone, [](const Division& division) { return division.divisor.is_constant(); }))
      undone.clear();
    Equations(t_, notes_, inequalities_, unwrapped_, std::move(undone)).follow_all(zeros);
  }

  void refute_a_claim() {
    for (int detours = 0; detours <= kDetoursOfAClaim; detours++) {
      for (const Term conjunct : conjuncts_ | std::views::reverse) {
        const bool is_tried = is_likely_claim(conjunct) || (detours == 0 && t_.has(conjunct, kNonlinear));
        if (is_tried && notes_.attempt([&] { return prove_condition(t_.negation(conjunct), detours); }))
          return;
      }
    }
  }

  bool prove_condition(Term condition, int detours) {
    if (const Term side = t_.side_of(condition)) return inequalities_.prove({t_, side}, detours);
    const Node& node = t_[condition];
    const auto holds = [&](Term part) { return prove_condition(part, detours); };
    if (node.kind == Kind::And) return std::ranges::all_of(node.args, holds);
    if (node.kind == Kind::Zero) {
      const Poly zero(t_, node.args[0]);
      return inequalities_.prove(zero, detours) && inequalities_.prove(-zero, detours);
    }
    if (node.kind != Kind::Not || t_[node.args[0]].kind != Kind::And) return false;
    return std::ranges::any_of(t_[node.args[0]].args, [&](Term part) { return holds(t_.negation(part)); });
  }

  Terms& t_;
  std::vector<Term> conjuncts_;
  Notes notes_;
  Inequalities inequalities_;
  std::set<Term> undefined_;  // Divisions, wraps and minima.
  std::set<Term> remainders_;
  std::set<Term> factors_;
  std::vector<Division> divisions_;
  std::map<Poly, std::set<Poly>> bounded_;  // The limits that were tried for each quotient.
  Values unwrapped_;
};

}  // namespace
}  // namespace algebra

std::vector<Lemma> choose_lemmas(Terms& terms, Term formula) {
  std::vector<Lemma> lemmas;
  for (const auto& [rule, a, b] : algebra::Search(terms, formula).run()) {
    if ((a * b).is_saturated()) continue;
    const Term first = a.term(terms);
    lemmas.push_back({rule, first, b.term(terms)});
  }
  return lemmas;
}

}  // namespace safecuda::checker
