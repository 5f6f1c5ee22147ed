// Questions about two threads: the trace describes the first, and a copy with other symbols the second.
#pragma once

#include "checker/logic/rewrite.h"
#include "checker/trace/trace.h"

namespace safecuda::checker {

// What the second thread may have of its own, beside its number.
struct Apart {
  bool block = false;
  bool iterations = false;
};

// Whose ends are compared: those of one loop in different threads, or those of any two loops.
enum class Loops : uint8_t { Same, Any };

class TwoThreads {
 public:
  TwoThreads(Terms& terms, const Trace& trace);

  Term second(Term term, Apart apart);
  Term same_block(Apart apart);
  Term same_warp(Apart apart);
  Term same_thread(Apart apart);
  // The first thread's group holds the second, or the other way round.
  Term first_holds_second(const Group& group, Apart apart);
  Term second_holds_first(const Group& group, Apart apart);

  std::vector<Term> facts(const Point& first, const Point& second, Apart apart);
  // What holds between different applications of one Exit or Taken leaf in the formula.
  Term exit_axioms(Term formula, Loops loops = Loops::Same);
  Term take_axioms(Term formula);

 private:
  Term holds(const Group& group, Term thread, Term block, Apart apart);

  Terms& t_;
  const Trace& trace_;
  std::unordered_map<Term, Term> twins_;
  std::vector<Rewriter> copies_;
};

// Whether the loop of an application of an Exit leaf goes on after the given iteration.
Term goes_on_after(Terms& terms, const ExitRule& rule, const std::vector<Term>& inputs, Term iteration);

}  // namespace safecuda::checker
