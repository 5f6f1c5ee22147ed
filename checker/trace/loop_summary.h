// What a loop's variables hold in any iteration, and in which one it ends.
//
// The tracer first probes the body with a placeholder for each variable, which shows how one iteration
// leads to the next. From that, each variable gets the most exact of four forms:
//
//   start + k * step        where it moves by an invariant amount, or counts up to an invariant end;
//   a Table over k          where running the first iterations finds the loop's end or a cycle, as with
//                           doubling, halving and ping-pong indices;
//   what was last computed  where an iteration does not read it before it assigns it, as with a flag or a
//   take; f(k, its inputs)        otherwise, for an unknown function f. Since a loop is deterministic,
//   threads with
//                           equal inputs hold equal values, which is all that uniformity needs.
#pragma once

#include <functional>
#include <set>

#include "checker/trace/trace.h"
#include "ir/counted_loop.h"

namespace safecuda::checker {

// The header of a For.
struct Counter {
  ir::CountedLoop rule;
  Term start;
  Term bound;
  Term step;
  bool advances = false;  // The step is positive.

  Term value(Terms& terms, Term iteration) const;
  Term admits(Terms& terms, Term iteration) const;
  // These two need `advances`.
  Term trips(Terms& terms) const;
  Wide most_trips(const Terms& terms) const;
};

struct Probe {
  ir::OpId op;
  std::optional<Counter> counter;
  std::vector<Term> outer_iterations;
  std::vector<Carried> variables{};
  Term iteration{};
  Term finishes{};       // An iteration that has begun reaches its end.
  bool arrives = false;  // The body holds an arrival at a latch.
};

struct LoopGuesses {
  std::vector<Term> ends;        // Iterations that the loop may never get past.
  std::vector<Term> invariants;  // Over the probe's iteration, and the variables with no closed form.
};
// `forms` has each variable's value in the probe's iteration, or nothing.
using GuessInvariants = LoopGuesses (*)(Terms&, const Probe&, const std::vector<Term>& forms);

// Gives one unknown function to all the loops that compute the same thing.
// A loop's variable, or the iteration in which it ends, is a function of the loop's inputs, and a few terms
// define that function. Where two definitions differ only in the names of iterations and variables, so that
// they are one term once those are renamed in order of declaration, they define one function. That is how a
// producer and a consumer are known to agree on a loop of which nothing else is known.
class Recurrences {
 public:
  explicit Recurrences(Terms& terms) : t_(terms) {}

  // `leaf` is declared if the definition is new. Puts `inputs` in the order in which the function takes them.
  LeafId function_of(const std::vector<Term>& definition, std::vector<Term>& inputs, Leaf leaf);

 private:
  Terms& t_;
  std::map<std::tuple<size_t, Role, Wide, Wide>, LeafId> names_;  // By position, role and range.
  std::map<std::tuple<std::vector<Term>, std::vector<Term>, Wide, Wide>, LeafId> functions_;
};

class LoopSummary {
 public:
  // Whether a claim holds for every thread that reaches the loop. It may always say no.
  using Proves = std::function<bool(Term)>;

  LoopSummary(Terms& terms, Trace& trace, Recurrences& recurrences, Probe probe, Proves proves,
              GuessInvariants guess_invariants);

  // The first iteration that does not finish, or does not begin.
  Term last() const { return last_; }
  bool breaks() const { return breaks_; }
  Wide most_iterations() const;
  bool may_be_endless() const;

  // Given that the thread reaches the loop.
  Term begins(Term iteration) const;
  // False only where a For's header ends the loop.
  Term admits(Term iteration) const;

  // At the top of an iteration that begins.
  Term head(size_t variable, Term iteration) const;
  // Where a For's header has ended the loop.
  Term final_value(size_t variable) const;
  // A term of the probe, in an iteration that begins.
  Term closed(Term term, Term iteration) const;

  // Of a variable in a Table. It has no operation or iteration yet.
  std::optional<ListedOverflow> first_overflow(size_t variable) const;

  // What holds of a thread that begins the iteration, and of one that has left the loop.
  Term facts_within(Term iteration) const;
  Term facts_after() const;

 private:
  // Both are over the probe's iteration.
  struct Form {
    Term always;  // Holds up to `last`.
    Term begun;   // May be simpler, and holds in the iterations that begin.
    Term step{};  // If it is affine.
    bool opaque = false;
  };

  // What a term of the probe is computed from, through any number of iterations.
  struct Slice {
    // The invariant terms, less those that are the same for all threads in all iterations of the outer loops.
    std::vector<Term> inputs;
    std::set<size_t> variables;
    bool is_closed = true;  // It reads no other thread's variables.
  };

  std::optional<size_t> variable_of(Term term) const;
  bool varies(Term term) const;
  Slice slice_of(Term root) const;
  LeafId function_of(Term root, Slice& slice, Leaf leaf);
  Term at(Term term, Term iteration) const;
  Term goes_on() const;
  Term history(Term iteration) const;

  void find_affine();
  void find_saturating();
  void find_tables();
  void find_overwritten();
  void make_opaque();
  bool drop_all_wraps();
  void drop_wraps();
  void find_last();
  void find_end(const std::vector<Term>& guesses);
  void find_invariants(const std::vector<Term>& guesses);

  Terms& t_;
  Trace& trace_;
  Recurrences& recurrences_;
  Probe probe_;
  Proves proves_;
  std::vector<Form> forms_;
  Term last_;
  bool breaks_ = true;  // Something other than a For's header may end it.
  Term invariants_;
  Term ranges_;  // Bounds on the iteration, and on the variables that were shown not to wrap.
  mutable std::unordered_map<Term, bool> varies_;
};

}  // namespace safecuda::checker
