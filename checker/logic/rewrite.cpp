#include "checker/logic/rewrite.h"

#include <unordered_set>

namespace safecuda::checker {

// Terms can be as deep as a kernel is long, so this keeps its own stack.
Term Rewriter::operator()(Term term) {
  const auto finished = [&](Term t) { return !terms_->has(t, traits_) || done_.contains(t); };
  const auto result = [&](Term t) { return terms_->has(t, traits_) ? done_.at(t) : t; };
  std::vector<Term> stack{term};
  while (!stack.empty()) {
    const Term top = stack.back();
    if (finished(top)) {
      stack.pop_back();
      continue;
    }
    std::vector<Term> args = (*terms_)[top].args;
    for (const Term arg : args) {
      if (!finished(arg)) stack.push_back(arg);
    }
    if (stack.back() != top) continue;
    for (Term& arg : args) arg = result(arg);
    const std::optional<Term> replaced = rule_ ? rule_(top, args) : std::nullopt;
    done_[top] = replaced ? *replaced : terms_->rebuild(top, args);
  }
  return result(term);
}

Term substitute(Terms& terms, Term term, Term from, Term to) {
  if (from == to) return term;
  Rewriter rewriter(terms, terms[from].traits);
  rewriter.replace(from, to);
  return rewriter(term);
}

Term goes_on_after(Terms& terms, const ExitRule& rule, const std::vector<Term>& args, Term iteration) {
  Rewriter instance(terms, kIteration | kPlaceholder);
  instance.replace(rule.iteration, iteration);
  for (size_t i = 0; i < args.size(); i++) instance.replace(rule.inputs[i], args[i]);
  return instance(rule.goes_on);
}

Term addend_of(Terms& terms, const SumRule& rule, const std::vector<Term>& args, Term iteration) {
  Rewriter instance(terms, kIteration);
  instance.replace(rule.iteration, iteration);
  for (size_t i = 0; i < rule.inputs.size(); i++) instance.replace(rule.inputs[i], args[i + 1]);
  return instance(rule.addend);
}

void visit_subterms(const Terms& terms, Term root, const std::function<bool(Term)>& visit) {
  std::unordered_set<Term> seen{root};
  std::vector<Term> stack{root};
  while (!stack.empty()) {
    const Term term = stack.back();
    stack.pop_back();
    if (!visit(term)) continue;
    for (const Term arg : terms[term].args) {
      if (seen.insert(arg).second) stack.push_back(arg);
    }
  }
}

std::vector<Term> applications(const Terms& terms, Term root, Traits traits) {
  std::vector<Term> found;
  visit_subterms(terms, root, [&](Term term) {
    if (!terms.has(term, traits)) return false;
    if (terms[term].kind == Kind::Apply) found.push_back(term);
    return true;
  });
  std::ranges::sort(found);
  return found;
}

bool contains(const Terms& terms, Term root, Term part) {
  bool found = false;
  // A term is newer than its parts.
  visit_subterms(terms, root, [&](Term term) {
    found |= term == part;
    return !found && term > part;
  });
  return found;
}

}  // namespace safecuda::checker
