// Substitution in terms, and walks over them.
#pragma once

#include <functional>
#include <unordered_map>

#include "checker/logic/terms.h"

namespace safecuda::checker {

// Rebuilds terms from the leaves up, and remembers its answers.
//
// A term was simplified on the strength of its symbols' ranges, so the result means what the original would
// only where each replacement lies in the range of what it replaces.
class Rewriter {
 public:
  // May replace a term, given its rewritten arguments.
  using Rule = std::function<std::optional<Term>(Term term, const std::vector<Term>& args)>;

  // Only terms with one of `traits` are looked into.
  Rewriter(Terms& terms, Traits traits, Rule rule = {})
      : terms_(&terms), traits_(traits), rule_(std::move(rule)) {}

  void replace(Term from, Term to) { done_[from] = to; }
  Term operator()(Term term);

 private:
  Terms* terms_;
  Traits traits_;
  Rule rule_;
  std::unordered_map<Term, Term> done_;
};

Term substitute(Terms& terms, Term term, Term from, Term to);

// Given the arguments of a defined leaf: whether its loop goes on after the iteration, or what that one adds.
Term goes_on_after(Terms& terms, const ExitRule& rule, const std::vector<Term>& args, Term iteration);
Term addend_of(Terms& terms, const SumRule& rule, const std::vector<Term>& args, Term iteration);

// Visits each subterm once, outermost first, and looks into those for which `visit` is true.
void visit_subterms(const Terms& terms, Term root, const std::function<bool(Term)>& visit);

// The applications of leaves that lie within subterms with one of `traits`.
std::vector<Term> applications(const Terms& terms, Term root, Traits traits);

bool contains(const Terms& terms, Term root, Term part);

}  // namespace safecuda::checker
