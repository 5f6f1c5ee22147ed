// What the proofs share while they work on one function, and how they put a question.
#pragma once

#include "base/options.h"
#include "checker/prove/failure.h"
#include "checker/trace/loop_summary.h"

namespace safecuda::checker {

struct Analysis;
class Hazards;

struct Placement {
  Barriers inserted;
  Barriers missing;  // Those that the user has to write, under --no-auto-sync.
};

// An element that must have been written, and the thread of the trace that vouches for it.
struct Demand {
  std::vector<Term> coordinates;
  Term condition;
  std::vector<Term> facts;
  // Where the memory is declared, or null for the grid. Writers are of that group, in its iterations.
  const Context* declared = nullptr;
  const Point* before = nullptr;  // Null if any time will do.

  size_t outer_loops() const { return declared ? declared->loops.size() : 0; }
  SymbolicGroup owner(const Trace& trace) const {
    return declared ? trace.scopes[declared->scope].group : SymbolicGroup{};
  }
};

// A value for each symbol that tells one run of an access from another.
using Run = std::map<Term, Term>;

// A seat of an arrival's latch, as terms over a thread in which the condition holds.
struct Seat {
  const Arrival* arrival = nullptr;
  std::vector<Term> row;
  Term number;
  Term condition;
};

// Each run of an atomic addition may own as many numbers as it adds, from `first`, all of them under `room`.
struct Share {
  Term first;
  Wide room = 0;
};

// A run of a store that may be the last before a load, wherever `given` holds.
struct Source {
  const Touch* store = nullptr;
  Run run;
  Term given;
  // Loops' last iterations, each with another that is worth comparing.
  std::vector<std::pair<Term, Term>> ends;
};

// The searches that the proofs leave to untrusted code. Whatever these give, no unsafe function is accepted.
struct Advisor {
  GuessInvariants guess_invariants;
  Heuristics heuristics;
  bool (*needs_uniform_gaps)(const ir::Function&);
  // A copy of the function, from which only the offsets, strides and totals of shared memory are taken.
  ir::Function (*with_shared_layout)(const Analysis&);
  // Refuses a function whose conditions nothing satisfies, of which all else would be vacuous.
  bool (*can_run)(const Analysis&);
  // A hazard that no gap serves is left as it is.
  Placement (*place_barriers)(const Analysis&, Hazards&, const Barriers& written);
  // Runs of the write that may meet the demand, over the symbols of the thread's own `first` run.
  std::vector<Run> (*guess_writers)(const Analysis&, const Demand&, const Access& write, const Run& first);
  // Seats that may be taken only after the first access, and so order the second. Those of a chain are in
  // order.
  std::vector<Seat> (*guess_seats)(const Analysis&, const Access& first, const Access& second);
  // The likeliest comes first. `ticket` is what the addition gives, if that is followed.
  std::vector<Share> (*guess_shares)(const Analysis&, const Touch& addition, Term amount, Term ticket);
  // `writes` are all those to the load's array, or to its member of a ring's slots.
  std::vector<Source> (*guess_sources)(const Analysis&, const Touch& load,
                                       const std::vector<const Touch*>& writes);
  // The fault that would refute a Check, if one is worth looking for.
  Term (*refutation)(const Analysis&, const Obligation&, const Question& fails);
  std::optional<Model> (*convincing_example)(const Analysis&, const Question&);
  // Makes the model small, and then names an exit that it puts past an iteration which would end the loop.
  std::optional<Occasion> (*review)(const Analysis&, Term formula, Model&, int round);
};

struct Analysis {
  const ir::Function& function;
  const Options& options;
  const Advisor& advisor;
  Terms& terms;
  Prover& prover;
  const Trace& trace;
  TwoThreads& threads;
  Failures& failures;
};

bool rules_out(const Analysis& analysis, const Question& question, Effort effort = Effort::Full);

// Solves a formula, and holds each model against the loops on the way. So it may rule out more than the
// prover alone, and gives only models that those loops really allow.
Answer search(const Analysis& analysis, Term formula, Effort effort);

// The last word on a question.
Answer examine(const Analysis& analysis, const Question& question);

// Records a Failure, and gives false, unless the answer or else `examine` rules the fault out.
bool require(const Analysis& analysis, Claim claim, const Point& at, const Question& question, Answer answer);
bool require(const Analysis& analysis, Claim claim, const Point& at, const Question& question);

}  // namespace safecuda::checker
