// Sums over the iterations of a loop.
//
// Where each iteration adds a constant, under tests of the iteration's number, the sum has a closed form.
// Any other is an unknown function F of the number of iterations, of which only F(k + 1) = F(k) + f(k) is
// used. Loops whose f are proved equal share one F. So a producer and a consumer that agree on the number of
// steps of each work item agree on their totals, whatever that number is.
#pragma once

#include <deque>

#include "checker/prove/analysis.h"

namespace safecuda::checker {

// A loop, as one group runs it.
struct Iterations {
  Term index;
  std::vector<Term> outer;  // The indices of the loops around it, outermost first.
  Term finished;            // What holds of an iteration that has been finished, beside `facts`.
  std::vector<Term> facts;
  // If only its header ends it: that the header admits `index`, and how many it does admit.
  Term admits;
  Term trips;
  Term counter;  // If it has one.
};

// How a sum treats a test that lets only some iterations add anything: as a part of each addend, or by
// summing over those iterations alone, as a loop with a longer stride or an earlier end would.
enum class Guards : uint8_t { Kept, Lifted };

class Series {
 public:
  struct Sum {
    Term value;
    Term lemma;  // What was proved of each iteration on the way.
  };

  Series(const Analysis& analysis, Guards guards);

  // The sum of `addends`, none of which is negative, over the first iterations, all of them finished. `at`
  // says how many.
  Sum sum(const std::vector<Term>& addends, const Iterations& loop);
  Term at(Term sum, Term count);

  // Whether some sum so far has a guard that can be lifted.
  bool has_guards() const { return has_guards_; }

  // The formula with its sums written out, so that a model of it is a true example.
  struct Unrolled {
    Term formula;
    bool is_complete = true;  // No long loop was ruled out for it.
  };
  Unrolled unrolled(Term formula);

 private:
  // A leaf with a SumRule.
  struct Unknown {
    LeafId leaf;
    Iterations loop;
    std::vector<size_t> outer{};  // The depths of the outer indices that the addend has.
  };

  std::optional<Sum> lifted(Term addend, const Iterations& loop);
  Sum sum_until(Term addend, const Iterations& loop, Term guard, Term end);
  Sum sum_every(Term addend, const Iterations& loop, Wide period, Wide residue);
  std::optional<Term> closed(Term addend, const Iterations& loop);
  std::optional<Term> closed_between(Term addend, const Iterations& loop, Term low, Term high, int& budget);
  std::optional<Term> periodic(Term addend, Term index, Term low, Term high);
  std::optional<Term> times(Term invariant, Term count);
  Term without_guard(Term addend, const Iterations& loop, std::vector<Term>& guarded_sums);
  std::optional<Sum> known(Term addend, const Iterations& loop);
  std::optional<Sum> continued(const Unknown& unknown, Term addend, const Iterations& loop, Term skipped,
                               bool asks_solver);
  std::optional<Term> iterations_skipped(const Unknown& unknown, const Iterations& loop);
  std::optional<Wide> constant_difference(Term difference, const Iterations& loop);
  Term introduce(Term addend, const Iterations& loop);
  Term applied(const Unknown& unknown, const Iterations& loop);

  const Analysis& a_;
  Terms& t_;
  Guards guards_;
  bool has_guards_ = false;
  Term count_;  // Wider than any index, so that no sum is simplified on the strength of an index's range.
  std::deque<Unknown> unknowns_;
};

}  // namespace safecuda::checker
