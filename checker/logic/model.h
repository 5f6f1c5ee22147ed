// Values for the leaves of terms, and so for every term.
#pragma once

#include <map>
#include <unordered_map>

#include "checker/logic/terms.h"

namespace safecuda::checker {

// A solver's values are only hints: every operation is computed for real, and a function gives equal values
// for equal arguments. So a formula that holds here is satisfiable, however it was abstracted.
class Model {
 public:
  Model(Terms& terms, std::unordered_map<Term, Wide> hints) : terms_(&terms), hints_(std::move(hints)) {}

  Wide value(Term term) { return (*terms_)[folded(term)].value; }
  bool holds(Term condition) { return terms_->is(folded(condition), true); }

 private:
  Term folded(Term term);

  Terms* terms_;
  std::unordered_map<Term, Wide> hints_;
  std::unordered_map<Term, Term> folded_;
  std::map<std::pair<LeafId, std::vector<Term>>, Wide> functions_;
};

}  // namespace safecuda::checker
