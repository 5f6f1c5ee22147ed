// The registry of axioms: all that the prover takes to be true of unknown functions.
#pragma once

#include <string_view>

#include "checker/logic/axioms/lemmas.h"

namespace safecuda::checker {

// What a question is about. Every axiom is true of every formula, but each costs the solver steps, so the
// prover applies just those that serve the topic.
enum class Topic : uint8_t {
  None,
  Control,      // Whether two threads can go different ways.
  Meeting,      // Whether they can touch one element.
  Counts,       // How many slots of a pipeline have been handed on.
  ExactCounts,  // The same, at the price of products.
  // The prover turns to these by itself.
  ChosenLemmas,    // Linear arithmetic did not settle a question, and a search has named what it lacks.
  Products,        // Those did not settle it, or there were none.
  JointProducts,   // Nor did the last.
  WrongIteration,  // An example has a loop go on where it would have ended.
};

// What an axiom is applied to.
struct Occasion {
  Term formula;        // For a WrongIteration, just the exit.
  Wide iteration = 0;  // That of a WrongIteration.
  std::span<const Lemma> chosen{};
};

struct Axiom {
  std::string_view name;
  std::string_view reason;
  std::vector<Topic> topics;
  Term (*instances)(Terms& terms, Occasion occasion);  // The conjunction of those that bear on the formula.
};

const std::vector<Axiom>& axioms();

// The instances of the topic's axioms. Each axiom also sees those of the earlier ones.
Term axioms_for(Terms& terms, Occasion occasion, Topic topic);

}  // namespace safecuda::checker
