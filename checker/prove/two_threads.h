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

class TwoThreads {
 public:
  TwoThreads(Terms& terms, const Trace& trace);

  Term second(Term term, Apart apart);
  Term swapped(Term term);  // With the two threads' roles exchanged. Each has its own block and iterations.
  Term same(Term term, Apart apart) { return t_.eq(term, second(term, apart)); }
  Term same_block(Apart apart);
  Term same_warp(Apart apart);
  Term same_thread(Apart apart);
  Term same_iterations(const Point& point, Apart apart);  // Of the loops around it.
  // The first thread's group holds the second, or the other way round.
  Term first_holds_second(const SymbolicGroup& group, Apart apart);
  Term second_holds_first(const SymbolicGroup& group, Apart apart);

  std::vector<Term> facts(const Point& first, const Point& second, Apart apart);

 private:
  Term holds(const SymbolicGroup& group, Term thread, Term block, Apart apart);

  Terms& t_;
  const Trace& trace_;
  std::unordered_map<Term, Term> twins_;
  std::vector<Rewriter> copies_;
};

}  // namespace safecuda::checker
