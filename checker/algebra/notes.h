// What a search has to show for itself: the lemmas that its steps took, and what is left of its budget.
#pragma once

#include "checker/algebra/poly.h"
#include "checker/logic/axioms/lemmas.h"

namespace safecuda::checker::algebra {

// A Lemma, before its terms are made.
struct Note {
  Lemma::Rule rule;
  Poly a;
  Poly b;
};

struct Notes {
  std::vector<Note> lemmas;
  int steps_left = 0;

  // The solver needs no help to multiply by a number.
  void product(Lemma::Rule rule, const Poly& a, const Poly& b) {
    if (!a.is_constant() && !b.is_constant()) lemmas.push_back({rule, a, b});
  }

  void forget_from(size_t first) {
    lemmas.erase(lemmas.begin() + static_cast<ptrdiff_t>(first), lemmas.end());
  }

  // Keeps the lemmas of an attempt only if it succeeds.
  template <typename Attempt>
  bool attempt(const Attempt& run) {
    const size_t before = lemmas.size();
    if (run()) return true;
    forget_from(before);
    return false;
  }
};

}  // namespace safecuda::checker::algebra
