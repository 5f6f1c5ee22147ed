#include "checker/algebra/known.h"

namespace safecuda::checker::algebra {

void Known::add(const Poly& not_negative) {
  if (not_negative.is_constant()) return;
  Poly fact = not_negative.floor_divided(not_negative.content());
  // Of two that differ by a constant, one says it all.
  const auto alike = std::ranges::find_if(facts_, [&](const Poly& other) { return other.is_shift_of(fact); });
  if (alike == facts_.end()) {
    facts_.push_back(std::move(fact));
  } else if (fact.constant() < alike->constant()) {
    *alike = std::move(fact);
  }
}

void Known::add_zero(const Poly& zero) {
  add(zero);
  add(-zero);
}

void Known::add(Term condition) {
  for (const Term conjunct : t_.conjuncts(condition)) {
    if (const Term side = t_.side_of(conjunct)) add(Poly(t_, side));
    if (t_[conjunct].kind == Kind::Zero) add_zero(Poly(t_, t_[conjunct].args[0]));
  }
}

void Known::propagate() {
  constexpr int kMaxRounds = 6;  // Facts that contradict each other would raise a bound for ever.
  bool raised = true;
  for (int round = 0; raised && round < kMaxRounds; round++) {
    raised = false;
    for (const Poly& fact : facts_) raised |= raise_by(fact);
  }
}

// A monomial must make up for what all the others fall short by. Only a fact with one that adds is worth it.
bool Known::raise_by(const Poly& fact) {
  const auto adds = [](const auto& part) { return !part.first.empty() && part.second > 0; };
  if (std::ranges::count_if(fact, adds) != 1) return false;
  const auto& [monomial, coefficient] = *std::ranges::find_if(fact, adds);
  const Poly owed = Poly(monomial, coefficient) - fact;
  const Wide least_owed = least(owed);
  if (least_owed <= -kUnbounded || !raise(monomial, -floor_div(-least_owed, coefficient))) return false;
  justify_least(owed);
  return true;
}

bool Known::raise(const Monomial& monomial, Wide low) {
  bool raised = false;
  for (const Term atom : monomial) {
    const Monomial rest = without(monomial, {atom});
    const Wide own = rest.empty() ? low : std::min<Wide>(low, 1);
    if (own <= least(atom) || (!rest.empty() && (own < 0 || range(rest).low < 1 - own))) continue;
    notes_.product(Lemma::Rule::NotNegative, own - 1 - Poly(Monomial{atom}), Poly(rest));
    justify_low(rest);
    lows_[atom] = own;
    raised = true;
  }
  return raised;
}

Wide Known::least(Term atom) const {
  const auto found = lows_.find(atom);
  return found == lows_.end() ? t_.range(atom).low : found->second;
}

Interval Known::range(const Monomial& monomial) const {
  if (monomial.size() == 1) return {least(monomial[0]), t_.range(monomial[0]).high};
  Interval natural{1, 1};
  for (const Term atom : monomial) {
    if (least(atom) < 0) {
      Interval plain{1, 1};
      for (const Term factor : monomial) plain = plain * t_.range(factor);
      return plain;
    }
    natural = {saturating_product(natural.low, least(atom)),
               saturating_product(natural.high, t_.range(atom).high)};
  }
  return natural;
}

Wide Known::least(const Monomial& monomial, Wide coefficient) const {
  const Interval values = range(monomial);
  return saturating_product(coefficient, coefficient > 0 ? values.low : values.high);
}

Wide Known::least(const Poly& poly) const {
  Wide sum = 0;
  for (const auto& [monomial, coefficient] : poly) {
    const Wide part = least(monomial, coefficient);
    if (part <= -kUnbounded) return part;
    sum = saturating_sum(sum, part);
  }
  return sum;
}

void Known::justify_least(const Poly& poly) {
  for (const auto& [monomial, coefficient] : poly) {
    if (coefficient > 0) {
      justify_low(monomial);
    } else {
      justify_high(monomial);
    }
  }
}

// The solver knows the range of a product's term, and needs lemmas only for a narrower one.
void Known::justify_low(const Monomial& monomial) {
  if (monomial.size() < 2 || range(monomial).low <= t_.range(t_.product(monomial)).low) return;
  const Monomial rest(monomial.begin(), monomial.end() - 1);
  notes_.product(Lemma::Rule::NotNegative, Poly(Monomial{monomial.back()}) - least(monomial.back()),
                 Poly(rest));
  justify_low(rest);
}

void Known::justify_high(const Monomial& monomial) {
  if (monomial.size() < 2 || range(monomial).high >= t_.range(t_.product(monomial)).high) return;
  const Monomial rest(monomial.begin(), monomial.end() - 1);
  notes_.product(Lemma::Rule::NotNegative, t_.range(monomial.back()).high - Poly(Monomial{monomial.back()}),
                 Poly(rest));
  justify_low(rest);
  justify_high(rest);
}

}  // namespace safecuda::checker::algebra
