#include "checker/logic/axioms/lemmas.h"

#include <map>
#include <set>

#include "checker/logic/rewrite.h"

namespace safecuda::checker {
namespace {

constexpr size_t kMaxLemmas = 200;

class Lemmas {
 public:
  explicit Lemmas(Terms& terms) : t_(terms) {}

  Term collect(Term formula, Breadth breadth) {
    survey(formula);
    for (const auto& [a, b] : std::set(divisions_)) {
      bound_quotient(a, b);
      bound_quotient_of_remainder(a, b);
    }
    factor_all();
    if (breadth == Breadth::Joint) {
      scale_comparisons();
      for (const Term product : std::set(products_)) factor(product);
      relate_pairs();
      factor_all();
    }
    return t_.all(lemmas_);
  }

 private:
  // A lemma about a product of three factors compares a product of two, which needs a lemma in turn.
  void factor_all() {
    while (!unfactored_.empty()) {
      for (const Term side : std::exchange(unfactored_, {})) factor(side);
    }
  }

  void survey(Term root) {
    visit_subterms(t_, root, [&](Term term) {
      if (!seen_.insert(term).second) return false;
      const Node& node = t_[term];
      if (node.kind == Kind::Product) {
        products_.insert(term);
      } else if (node.kind == Kind::NotNegative || node.kind == Kind::Zero) {
        sides_.push_back(node.args[0]);
        unfactored_.push_back(node.args[0]);
      } else if (node.kind == Kind::Overflow || node.kind == Kind::Wrap) {
        unfactored_.push_back(node.args[0]);
      } else if ((node.kind == Kind::Quotient || node.kind == Kind::Remainder) &&
                 !t_.value_of(node.args[1])) {
        define_division(node.args[0], node.args[1]);
      } else if (node.kind >= Kind::BitAnd && node.kind <= Kind::BitXor) {
        bound_bits(term);
      }
      return true;
    });
  }

  void define_division(Term a, Term b) {
    if (!divisions_.insert({a, b}).second) return;
    const Term q = t_.quotient(a, b);
    const Term r = t_.remainder(a, b);
    const Term size = t_.max(b, t_.scale(b, -1));
    const Term zero = t_.constant(0);
    lemmas_.push_back(t_.implies(t_.zero(b), t_.all({t_.zero(q), t_.zero(r)})));
    lemmas_.push_back(t_.implies(
        t_.negation(t_.zero(b)),
        t_.all({t_.eq(a, t_.add(t_.mul(b, q), r)), t_.lt(r, size), t_.lt(t_.scale(size, -1), r),
                t_.implies(t_.le(zero, a), t_.le(zero, r)), t_.implies(t_.le(a, zero), t_.le(r, zero))})));
    relate(b, q);
    // A number is fixed by its quotient and remainder.
    for (const auto& [other, divisor] : divisions_) {
      if (divisor != b || other == a) continue;
      const Term same = t_.all({t_.eq(q, t_.quotient(other, b)), t_.eq(r, t_.remainder(other, b))});
      lemmas_.push_back(t_.any({t_.zero(b), t_.negation(same), t_.eq(a, other)}));
      unfactored_.push_back(t_.sub(a, other));
    }
  }

  // The term as another times a constant.
  std::pair<Term, Wide> as_multiple(Term term) const {
    const Polynomial polynomial = t_.polynomial(term);
    return polynomial.constant == 0 && polynomial.parts.size() == 1 ? polynomial.parts[0]
                                                                    : std::pair{term, Wide{1}};
  }

  // x % (c * z) / b is under z where the remainder is under b * z. A b that is a minimum is one of its sides.
  void bound_quotient_of_remainder(Term a, Term b) {
    if (t_[a].kind != Kind::Remainder || t_.value_of(t_[a].args[1])) return;
    const Term z = as_multiple(t_[a].args[1]).first;
    relate(b, t_.sub(t_.quotient(a, b), z));
    if (t_[b].kind != Kind::Min) return;
    for (const Term side : std::vector(t_[b].args))
      lemmas_.push_back(t_.implies(t_.eq(b, side), t_.eq(t_.mul(b, z), t_.mul(side, z))));
  }

  // Where a dividend is compared with a multiple of the divisor, so is the quotient with the other factor.
  void bound_quotient(Term a, Term b) {
    const auto [base, scale] = as_multiple(b);
    for (const Term product : std::set(products_)) {
      const auto rest = cofactor(product, t_.factors(base));
      if (rest && !contains(t_, *rest, a)) relate(base, t_.sub(t_.scale(t_.quotient(a, b), scale), *rest));
    }
  }

  void bound_bits(Term term) {
    const Node& node = t_[term];
    const Term a = node.args[0];
    const Term b = node.args[1];
    const Term both = t_.bitwise(Kind::BitAnd, a, b);
    if (node.kind == Kind::BitAnd) {
      for (const Term side : {a, b}) {
        lemmas_.push_back(
            t_.implies(t_.not_negative(side), t_.all({t_.not_negative(term), t_.le(term, side)})));
      }
      return;
    }
    lemmas_.push_back(
        t_.eq(term, t_.sum({0, {{a, 1}, {b, 1}, {both, node.kind == Kind::BitXor ? -2 : -1}}})));
    survey(both);
    if (node.kind != Kind::BitXor) return;
    // Any two of a, b and a ^ b fix the third.
    for (const Term other : xors_) {
      const std::array<Term, 3> theirs{t_[other].args[0], t_[other].args[1], other};
      std::array<size_t, 3> order{0, 1, 2};
      do {
        const Term x = t_.eq(a, theirs.at(order[0]));
        const Term y = t_.eq(b, theirs.at(order[1]));
        const Term z = t_.eq(term, theirs.at(order[2]));
        lemmas_.push_back(t_.all(
            {t_.implies(t_.all({x, y}), z), t_.implies(t_.all({x, z}), y), t_.implies(t_.all({y, z}), x)}));
      } while (std::ranges::next_permutation(order).found && lemmas_.size() < kMaxLemmas);
    }
    xors_.push_back(term);
  }

  // z * q is at least z away from zero, on the side that the signs give, unless q is zero.
  void relate(Term z, Term q) {
    if (t_.value_of(q) || t_.value_of(z) || lemmas_.size() >= kMaxLemmas || !related_.insert({z, q}).second)
      return;
    const Term product = t_.mul(z, q);
    for (const Term side : {product, q}) {
      for (const auto& part : t_.polynomial(side).parts) {
        if (t_[part.first].kind == Kind::Product) products_.insert(part.first);
      }
    }
    unfactored_.push_back(q);
    const Term zero = t_.constant(0);
    std::vector<Term> cases{t_.implies(t_.any({t_.zero(q), t_.zero(z)}), t_.zero(product)),
                            t_.implies(t_.eq(q, t_.constant(1)), t_.eq(product, z))};
    for (const Wide sign : {1, -1}) {
      const Term size = t_.scale(z, sign);
      const Term signed_product = t_.scale(product, sign);
      cases.push_back(t_.implies(t_.all({t_.le(zero, size), t_.lt(zero, q)}), t_.le(size, signed_product)));
      cases.push_back(
          t_.implies(t_.all({t_.le(zero, size), t_.lt(q, zero)}), t_.le(signed_product, t_.scale(size, -1))));
    }
    lemmas_.push_back(t_.all(cases));
  }

  std::optional<Term> cofactor(Term monomial, const std::vector<Term>& divisor) {
    const std::vector<Term> factors = t_.factors(monomial);
    if (!std::ranges::includes(factors, divisor)) return std::nullopt;
    std::vector<Term> rest;
    std::ranges::set_difference(factors, divisor, std::back_inserter(rest));
    return t_.product(rest);
  }

  // Reads a polynomial as z * q + rest, for each factor z of its products.
  void factor(Term side) {
    const Polynomial polynomial = t_.polynomial(side);
    std::map<Term, std::vector<Term>> common;  // For each atom, what all the products with it share.
    for (const auto& [monomial, coefficient] : polynomial.parts) {
      if (t_[monomial].kind != Kind::Product) continue;
      for (const Term atom : t_[monomial].args) {
        std::vector<Term>& shared = common.try_emplace(atom, t_[monomial].args).first->second;
        std::vector<Term> both;
        std::ranges::set_intersection(shared, t_[monomial].args, std::back_inserter(both));
        shared = both;
      }
    }
    for (const auto& [atom, shared] : common) {
      factor_by(polynomial, {atom});
      if (shared.size() > 1) factor_by(polynomial, shared);
    }
  }

  void factor_by(const Polynomial& polynomial, const std::vector<Term>& divisor) {
    Polynomial parts;
    for (const auto& [monomial, coefficient] : polynomial.parts) {
      if (const auto rest = cofactor(monomial, divisor)) parts.parts.emplace_back(*rest, coefficient);
    }
    Polynomial q = t_.polynomial(t_.sum(parts));
    Wide common = 0;
    for (const auto& part : q.parts) common = gcd(common, part.second);
    if (common == 0) return;
    relate(t_.product(divisor), t_.sum(q));
    for (auto& part : q.parts) part.second /= common;
    q.constant = floor_div(q.constant, common);
    relate(t_.product(divisor), t_.sum(q));
  }

  // Products that share a factor are ordered as their other factors are.
  void relate_pairs() {
    const std::set<Term> products = products_;
    for (const Term a : products) {
      for (const Term b : products) {
        if (b <= a || lemmas_.size() >= kMaxLemmas) continue;
        std::vector<Term> shared;
        std::ranges::set_intersection(t_[a].args, t_[b].args, std::back_inserter(shared));
        if (!shared.empty()) relate(t_.product(shared), t_.sub(*cofactor(a, shared), *cofactor(b, shared)));
      }
    }
  }

  // Multiplies a comparison by a factor, where that speaks of products that the formula has already.
  void scale_comparisons() {
    const std::set<Term> products = products_;
    std::set<Term> atoms;
    for (const Term product : products_) atoms.insert(t_[product].args.begin(), t_[product].args.end());
    for (const Term side : sides_) {
      for (const Term z : atoms) {
        const Polynomial scaled = t_.polynomial(t_.mul(z, side));
        const auto is_product = [&](const auto& part) { return t_[part.first].kind == Kind::Product; };
        const auto is_known = [&](const auto& part) { return products.contains(part.first); };
        const auto known = std::ranges::count_if(scaled.parts, is_known);
        if (known > 0 && std::ranges::count_if(scaled.parts, is_product) - known < known) relate(z, side);
      }
    }
  }

  Terms& t_;
  std::vector<Term> lemmas_;
  std::set<Term> seen_;
  std::set<Term> products_;
  std::set<std::pair<Term, Term>> related_;
  std::vector<Term> sides_;
  std::vector<Term> unfactored_;
  std::vector<Term> xors_;
  std::set<std::pair<Term, Term>> divisions_;
};

// As two inequalities, which the solver can decide one at a time.
Term vanishes(Terms& t, Term a) { return t.all({t.not_negative(a), t.not_negative(t.scale(a, -1))}); }

Term statement_of(Terms& t, const Lemma& lemma) {
  const auto [rule, a, b] = lemma;
  switch (rule) {
    case Lemma::Rule::NotNegative:
      return t.implies(t.all({t.not_negative(a), t.not_negative(b)}), t.not_negative(t.mul(a, b)));
    case Lemma::Rule::Zero: return t.implies(vanishes(t, b), vanishes(t, t.mul(a, b)));
    case Lemma::Rule::Order: return t.any({t.lt(a, b), t.eq(a, b), t.lt(b, a)});
    case Lemma::Rule::Division: break;
  }
  const Term q = t.quotient(a, b);
  const Term r = t.remainder(a, b);
  return t.implies(t.all({t.not_negative(a), t.lt(t.constant(0), b)}),
                   t.all({vanishes(t, t.sub(t.add(t.mul(b, q), r), a)), t.not_negative(q), t.not_negative(r),
                          t.lt(r, b)}));
}

}  // namespace

Term statement_of(Terms& terms, std::span<const Lemma> lemmas) {
  std::vector<Term> statements;
  for (const Lemma& lemma : lemmas) statements.push_back(statement_of(terms, lemma));
  return terms.all(statements);
}

Term lemmas_for(Terms& terms, Term formula, Breadth breadth) {
  return Lemmas(terms).collect(formula, breadth);
}

}  // namespace safecuda::checker
