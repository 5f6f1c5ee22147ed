// Finds the facts that would settle an error or remove a run-time check, by proving the function again with
// them. So the `requires` that it offers is known to work.
#pragma once

#include "checker/accept/proof.h"
#include "checker/explain/fact_guesses.h"
#include "checker/positions/flow.h"

namespace safecuda::checker {

class MissingFacts {
 public:
  // The function has not been proved yet. Nothing more is done until something is asked, after that proof.
  MissingFacts(const Analysis& analysis, const VerifiedModule& module, const PositionParameters& kernels);

  // For an error about that operation: the facts become its first fix, and its repair.
  void offer(ir::OpId op, Diagnostic& error);
  // Gives each Check that is left in the proved function its remedy, if it has one.
  void explain_checks(ir::Function& proved);

 private:
  using Guesses = std::vector<FactGuess>;

  // What a proof with some guesses leaves open.
  struct Outcome {
    std::string facts{};
    bool is_complete = false;
    std::set<ir::OpId> failures{};
    int misplaced = 0;        // Errors about the positions of tiles.
    std::set<Span> checks{};  // By their places, since those of positions are new operations in each proof.
  };

  const Outcome& outcome_of(const Guesses& guesses);
  bool settle(const Guesses& guesses, ir::OpId failed, Span check);
  std::optional<Guesses> enough_for(ir::OpId failed, Span check);
  std::optional<Repair> repair_for(ir::OpId failed, Span check);

  const Analysis& analysis_;
  std::optional<ir::Function> source_;  // Nothing if no fact could be added.
  Options options_;
  Advisor advisor_;
  const VerifiedModule& module_;
  const PositionParameters& kernels_;
  Solver solver_;
  std::optional<Guesses> guesses_;
  std::map<Guesses, Outcome> outcomes_;
  bool has_given_up_ = false;
};

}  // namespace safecuda::checker
