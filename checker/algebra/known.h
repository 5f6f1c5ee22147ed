// The inequalities that a formula states, and the least value that they leave each atom.
#pragma once

#include "checker/algebra/notes.h"

namespace safecuda::checker::algebra {

class Known {
 public:
  Known(Terms& terms, Notes& notes) : t_(terms), notes_(notes) {}

  void add(const Poly& not_negative);
  void add_zero(const Poly& zero);
  void forget(const Poly& fact) { std::erase(facts_, fact); }
  // Takes the conjuncts that are inequalities or equations.
  void add(Term condition);
  // Raises the atoms' least values. `0 <= i` and `i < m * n` make m and n at least 1, if neither is negative.
  void propagate();

  const std::vector<Poly>& facts() const { return facts_; }  // None is negative.

  // By the bounds of its atoms alone. A bound that is not known is kUnbounded away.
  Interval range(const Monomial& monomial) const;
  Wide least(const Monomial& monomial, Wide coefficient) const;
  Wide least(const Poly& poly) const;
  // Notes the lemmas from which the solver gets `least`.
  void justify_least(const Poly& poly);

 private:
  Wide least(Term atom) const;
  void justify_low(const Monomial& monomial);
  void justify_high(const Monomial& monomial);
  bool raise_by(const Poly& fact);
  bool raise(const Monomial& monomial, Wide low);

  Terms& t_;
  Notes& notes_;
  std::vector<Poly> facts_;
  std::map<Term, Wide> lows_;
};

}  // namespace safecuda::checker::algebra
