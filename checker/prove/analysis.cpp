#include "checker/prove/analysis.h"

namespace safecuda::checker {
bool rules_out(const Analysis& a, const Question& question, Effort effort) {
  return a.prover.rules_out(question.fault, question.facts, effort, question.topic);
}

Answer search(const Analysis& a, Term formula, Effort effort) {
  constexpr int kMaxLoopCorrections = 4;
  Terms& t = a.terms;
  Answer answer = a.prover.solve(formula, effort);
  for (int round = 0; answer.model && round < kMaxLoopCorrections; round++) {
    const std::optional<Occasion> wrong = a.advisor.review(a, formula, *answer.model, round);
    if (!wrong) return answer;
    formula = t.all({formula, axioms_for(t, *wrong, Topic::WrongIteration)});
    answer = a.prover.solve(formula, effort);
  }
  return {answer.verdict == Verdict::Impossible ? Verdict::Impossible : Verdict::Unknown};
}

Answer examine(const Analysis& a, const Question& question) {
  if (std::optional<Model> example = a.advisor.convincing_example(a, question))
    return {Verdict::Possible, std::move(example)};
  const Term fault = a.prover.with_axioms(question.fault, question.topic);
  return search(a, a.terms.all({fault, a.terms.all(question.facts)}), Effort::Full);
}

bool require(const Analysis& a, Claim claim, const Point& at, const Question& question, Answer answer) {
  if (answer.verdict == Verdict::Impossible) return true;
  a.failures.add({std::move(claim), at, question, std::move(answer.model), a.prover.is_exhausted()});
  return false;
}

bool require(const Analysis& a, Claim claim, const Point& at, const Question& question) {
  return rules_out(a, question) || require(a, std::move(claim), at, question, examine(a, question));
}

}  // namespace safecuda::checker
