// Decides formulas, trying the cheapest method first.
#pragma once

#include <map>

#include "checker/logic/axioms/axioms.h"
#include "checker/logic/model.h"
#include "checker/smt/solver.h"

namespace safecuda::checker {

enum class Effort : uint8_t {
  Quick,  // For a question whose answer only sharpens another.
  Full,
};

struct Answer {
  Verdict verdict = Verdict::Unknown;
  std::optional<Model> model{};  // Where it is Possible: one in which the formula truly holds.
};

using LinearSolve = std::function<Answer(Term)>;

// The searches that the prover leaves to untrusted code. Either may be missing, and neither proves anything.
struct Heuristics {
  // Looks for a model of a nonlinear formula by solving linear ones.
  std::optional<Model> (*find_model)(Terms&, Term formula, Model near_miss, const LinearSolve&) = nullptr;
  std::vector<Lemma> (*choose_lemmas)(Terms&, Term formula) = nullptr;
  // For one function. Only what a question takes beyond an easy one's steps counts, so a long kernel gets by.
  uint64_t most_hard_steps = 2'500'000;
};

class Prover {
 public:
  Prover(Terms& terms, Solver& solver, Heuristics heuristics = {})
      : terms_(terms), solver_(solver), heuristics_(heuristics), start_(solver.effort_spent()) {}

  // Whether the goal is proved impossible, given the axioms of its topic and those facts that bear on it.
  bool rules_out(Term goal, const std::vector<Term>& facts, Effort effort, Topic topic = Topic::None) {
    return decide(goal, facts, effort, topic) == Verdict::Impossible;
  }
  // The same with no facts, and each quotient and product an unknown function of its iterations.
  bool rules_out_in_outline(Term goal, Topic topic);
  // Possible may be wrong, but only where the facts that it leaves out contradict each other.
  Verdict decide(Term goal, const std::vector<Term>& facts, Effort effort, Topic topic = Topic::None);

  Term with_axioms(Term goal, Topic topic) { return terms_.all({goal, axioms_for(terms_, {goal}, topic)}); }
  Answer solve(Term formula, Effort effort);

  // It has spent all that one function may on hard questions, and now answers only easy ones.
  bool is_exhausted() const;

 private:
  Answer by_cases(Term formula, Term index, size_t length);
  Answer by_chosen_lemmas(Term formula);
  Answer by_pinning(Term formula, Model near_miss);
  Answer attempt(Term formula, Term helped, Theory theory, unsigned steps);
  const std::vector<LeafId>& leaves_of(Term term);

  Terms& terms_;
  Solver& solver_;
  Heuristics heuristics_;
  uint64_t start_;
  uint64_t hard_steps_ = 0;
  std::map<std::pair<Term, Effort>, Verdict> verdicts_;
  std::unordered_map<Term, Verdict> without_model_;  // Formulas with their factors pinned.
  std::unordered_map<Term, std::vector<LeafId>> leaves_;
};

}  // namespace safecuda::checker
