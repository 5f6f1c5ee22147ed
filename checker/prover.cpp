#include "checker/prover.h"

#include <set>

#include "checker/logic/lemmas.h"
#include "checker/logic/rewrite.h"

namespace safecuda::checker {
namespace {

// In Z3's steps, of which it takes a few million a second.
constexpr unsigned kQuickSteps = 100'000;
constexpr unsigned kFullSteps = 1'500'000;
constexpr uint64_t kStepsForOneFunction = 40'000'000;

bool all_bounded(const Terms& terms, Term formula) {
  bool bounded = true;
  visit_subterms(terms, formula, [&](Term term) {
    bounded &= terms[term].is_boolean() || terms.range(term).bounded();
    return bounded;
  });
  return bounded;
}

}  // namespace

const std::vector<LeafId>& Prover::leaves_of(Term term) {
  const auto [found, is_new] = leaves_.try_emplace(term);
  if (is_new) {
    for (const Term leaf : applications(terms_, term, ~Traits{0}))
      found->second.push_back(terms_[leaf].leaf());
  }
  return found->second;
}

Verdict Prover::decide(Term goal, const std::vector<Term>& facts, Effort effort) {
  if (terms_.is(goal, false)) return Verdict::Impossible;
  std::set<LeafId> reached(leaves_of(goal).begin(), leaves_of(goal).end());
  std::vector<Term> chosen{goal};
  std::vector<Term> rest = facts;
  const auto choose = [&](Term fact) {
    const std::vector<LeafId>& leaves = leaves_of(fact);
    if (std::ranges::none_of(leaves, [&](LeafId leaf) { return reached.contains(leaf); })) return false;
    reached.insert(leaves.begin(), leaves.end());
    chosen.push_back(fact);
    return true;
  };
  while (std::erase_if(rest, choose) > 0) {
  }
  const Term formula = terms_.all(std::move(chosen));
  const auto [found, is_new] = verdicts_.try_emplace({formula, effort});
  if (is_new) found->second = solve(formula, effort).verdict;
  return found->second;
}

Answer Prover::solve(Term formula, Effort effort) {
  if (terms_.is(formula, false)) return {Verdict::Impossible};
  if (Model trivial(terms_, {}); trivial.holds(formula)) return {Verdict::Possible, trivial};
  const unsigned steps = effort == Effort::Quick ? kQuickSteps : kFullSteps;
  const bool bitwise = terms_.has(formula, kBitwise);
  const bool nonlinear = terms_.has(formula, kNonlinear);

  Answer answer = attempt(formula, formula, Theory::Linear, bitwise || nonlinear ? kQuickSteps : steps);
  const auto open = [&] { return answer.verdict == Verdict::Unknown; };
  const auto try_bits = [&] {
    if (open() && all_bounded(terms_, formula)) answer = attempt(formula, formula, Theory::BitVectors, steps);
  };
  if (bitwise && !nonlinear) try_bits();
  if (open() && (bitwise || nonlinear)) {
    const Term helped = terms_.all({formula, lemmas_for(terms_, formula)});
    answer = attempt(formula, helped, Theory::Linear, steps);
    if (open() && nonlinear && effort == Effort::Full)
      answer = attempt(formula, helped, Theory::Nonlinear, steps);
  }
  if (effort == Effort::Full && (nonlinear || !bitwise)) try_bits();
  return answer;
}

// `helped` is the formula with lemmas. A model of an abstraction counts only if the formula holds in it.
Answer Prover::attempt(Term formula, Term helped, Theory theory, unsigned steps) {
  if (solver_.effort_spent() - start_ > kStepsForOneFunction)
    throw TooLarge("its proof takes too many steps");
  Solution solution = solver_.solve(terms_, helped, theory, steps);
  if (solution.verdict != Verdict::Possible) return {solution.verdict};
  Model model(terms_, std::move(solution.values));
  if (!model.holds(formula)) return {Verdict::Unknown};
  return {Verdict::Possible, std::move(model)};
}

}  // namespace safecuda::checker
