// Searches for a proof that a polynomial is not negative, by taking away multiples of those that are not.
//
// With `i < m` and `j < n` known, the room that is left behind `a[i * n + j]` is
//
//     m * n - 1 - i * n - j  =  n * (m - 1 - i)  +  (n - 1 - j)
//
// Each step cancels one monomial that may be negative, and the product that it takes away is its lemma.
#pragma once

#include <set>

#include "checker/algebra/known.h"

namespace safecuda::checker::algebra {

class Inequalities {
 public:
  Inequalities(Terms& terms, Notes& notes, Known known)
      : t_(terms), notes_(notes), known_(std::move(known)) {}

  const Known& known() const { return known_; }
  // What it adds may help proofs that have failed.
  Known& learn() {
    failed_.clear();
    return known_;
  }

  // The steps from a goal are tried best first. `detours` is how often a proof may take another.
  bool prove(const Poly& not_negative, int detours);
  // The same, with so few steps that a false goal leaves enough for the next.
  bool prove_briefly(const Poly& not_negative, int detours);
  bool prove_given(const Poly& assumed, const Poly& not_negative);  // Briefly too.
  // Polynomials that may be at least this one, with fewer and fewer indices in them. Nothing is proved of
  // them.
  std::vector<Poly> upper_bounds(const Poly& poly);

 private:
  // A multiple of the goal is `factor * fact + rest`.
  struct Step {
    Poly factor;
    Poly fact;
    Poly rest;
    bool is_by_range = false;  // The fact is none of those known, and holds by the ranges of its atoms.
  };
  class Steps;

  bool search(const Poly& goal, int detours);
  bool take_a_step(const Poly& goal, int detours);
  bool by_cases(const Poly& goal, Term atom, int detours);
  Monomial pivot_of(const Poly& goal) const;

  Terms& t_;
  Notes& notes_;
  Known known_;
  std::map<Poly, int> failed_;  // With the most detours that were allowed.
  std::set<Poly> open_;         // The goals on the way to the present one.
  std::vector<Poly> used_;      // The facts on that way. Their opposites would lead back.
  std::set<Term> decided_;      // The atoms of which this is one case.
};

}  // namespace safecuda::checker::algebra
