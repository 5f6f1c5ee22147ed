// When a barrier orders two accesses: some run of it lies between them in program order, one of the two
// threads makes that run, and its group holds the other. Control is uniform at a barrier, so both make it.
//
// A barrier in a loop runs many times. These runs are tried, which covers how barriers are used: the one in
// the first thread's iteration or its next, the one in the second thread's iteration or its previous, and
// the first iteration of a loop that holds neither access.
#include "checker/prove/races/hazards.h"

namespace safecuda::checker {
namespace {

class Runs {
 public:
  Runs(const Analysis& analysis, const Hazard& hazard, const Barrier& barrier)
      : a_(analysis),
        t_(analysis.terms),
        hazard_(hazard),
        barrier_(barrier),
        at_(barrier.place->at),
        first_(hazard.first->at),
        second_(hazard.second->at),
        with_first_(common_depth(at_, first_)),
        with_second_(common_depth(at_, second_)),
        outer_(hazard.depth + (hazard.carried ? 1 : 0)) {}

  void add_to(std::vector<Term>& runs) {
    if (with_first_ < outer_) return;
    const bool after_first = at_.position > first_.position;
    const bool before_second = at_.position < second_.position;
    if (after_first && (hazard_.carried || before_second))
      runs.push_back(by_first(first_.condition, with_first_, {}));
    if (before_second && (hazard_.carried || (after_first && with_first_ == outer_))) {
      runs.push_back(by_second(second_.condition, with_second_, {}));
    }
    for (size_t depth = outer_; depth < with_first_; depth++) {
      runs.push_back(by_first(loop(depth).entry, depth, t_.add(loop(depth).iteration, 1)));
    }
    for (size_t depth = outer_; depth < with_second_; depth++)
      runs.push_back(finished_by_second(depth, previous(depth)));
    if (!hazard_.carried) return;
    // The second thread has finished the first one's iteration, and all those up to its own.
    const Term early = loop(hazard_.depth).iteration;
    if (after_first && with_first_ == outer_) runs.push_back(finished_by_second(hazard_.depth, early));
    const Term between = previous(hazard_.depth);
    runs.push_back(t_.all({t_.lt(early, between), finished_by_second(hazard_.depth, between)}));
  }

 private:
  const Loop& loop(size_t depth) const { return a_.trace.loops[at_.context->loops[depth]]; }
  Term theirs(Term term) { return a_.threads.second(term, hazard_.apart()); }
  Term previous(size_t depth) { return t_.add(theirs(loop(depth).iteration), -1); }

  // The barrier's condition, less what is `known`, in the thread's own iteration of the outermost `kept`
  // loops, in `iteration` of the next if that is given, and in the first of the rest.
  Term reached(Term known, size_t kept, Term iteration, bool by_second) {
    const auto own = [&](Term term) { return by_second ? theirs(term) : term; };
    Rewriter run(t_, kIteration);
    Term exists = t_.boolean(true);
    for (size_t depth = kept; depth < at_.context->loops.size(); depth++) {
      const Term symbol = own(loop(depth).iteration);
      const Term index = depth == kept && iteration ? iteration : t_.constant(0);
      run.replace(symbol, index);
      exists = t_.all({exists, t_.inside(index, t_.range(symbol))});
    }
    return t_.all({exists, run(own(t_.without(at_.condition, known)))});
  }

  Term same_warp() {
    return barrier_.within_warps ? a_.threads.same_warp(hazard_.apart()) : t_.boolean(true);
  }

  // A new fact on the way to the barrier may be that a loop has ended, which the first thread's need not. The
  // way to a later iteration passes every loop inside. Only the second thread is known to have got this far,
  // so then it must be seen to make the run itself.
  Term by_first(Term known, size_t kept, Term iteration) {
    if ((at_.position > first_.position && at_.facts != first_.facts) ||
        (iteration && loop(kept).may_stall)) {
      Rewriter as_first(t_, kIteration);
      for (size_t depth = 0; depth < kept; depth++)
        as_first.replace(theirs(loop(depth).iteration), loop(depth).iteration);
      return as_first(by_second(t_.boolean(true), kept, iteration));
    }
    return t_.all({reached(known, kept, iteration, false), same_warp(),
                   a_.threads.first_holds_second(barrier_.place->group, hazard_.apart())});
  }

  Term by_second(Term known, size_t kept, Term iteration) {
    return t_.all({reached(known, kept, iteration, true), same_warp(),
                   a_.threads.second_holds_first(barrier_.place->group, hazard_.apart())});
  }

  Term finished_by_second(size_t depth, Term iteration) {
    return by_second(loop(depth).latch, depth, iteration);
  }

  const Analysis& a_;
  Terms& t_;
  const Hazard& hazard_;
  const Barrier& barrier_;
  const Point& at_;
  const Point& first_;
  const Point& second_;
  size_t with_first_;
  size_t with_second_;
  size_t outer_;  // The loops that hold both accesses and all that lies between them.
};

}  // namespace

Term ordering(const Analysis& analysis, const Hazard& hazard, const Barriers& barriers) {
  Terms& t = analysis.terms;
  std::vector<Term> runs;
  for (const Barrier& barrier : barriers) {
    const size_t before = runs.size();
    Runs(analysis, hazard, barrier).add_to(runs);
    const auto always = [&](Term run) { return t.is(run, true); };
    if (std::ranges::any_of(std::span(runs).subspan(before), always)) return t.boolean(true);
  }
  return t.any(std::move(runs));
}

}  // namespace safecuda::checker
