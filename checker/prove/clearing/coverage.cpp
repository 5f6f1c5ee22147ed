// Proves that elements have been written by the time that they are wanted.
//
// "Some thread wrote it, in some earlier iteration" is no question for the solver. So the advisor names a few
// threads and iterations, as terms over the element, and the solver shows that one of them is right. That the
// write comes first in program order is enough, since the race proof then puts a barrier between it and a
// read.
#include <bit>

#include "checker/prove/proofs.h"

namespace safecuda::checker {
namespace {

// What initialises an array comes early, so later writes are not worth their formulas.
constexpr size_t kMaxWritesTried = 32;

// The runs of one write that may have met a demand.
class Writers {
 public:
  Writers(const Analysis& analysis, const Demand& demand, const Access& write)
      : a_(analysis), t_(analysis.terms), demand_(demand), write_(write) {}

  // For each guess, the condition under which it is right.
  void add_to(std::vector<Term>& conditions) {
    Run run = free_symbols();
    for (const Run& guess : a_.advisor.guess_writers(a_, demand_, write_, run)) {
      for (auto& [symbol, value] : run) value = guess.at(symbol);
      const Term condition = t_.without(meets(run), demand_.condition);
      if (!t_.is(condition, false) && std::ranges::count(conditions, condition) == 0)
        conditions.push_back(condition);
    }
  }

 private:
  Term iteration(size_t depth) const { return a_.trace.loops[write_.at.context->loops[depth]].iteration; }

  // Those for which a guess may choose a value.
  Run free_symbols() {
    Run run{{a_.trace.thread, a_.trace.thread}};
    std::vector<Term> roots = write_.coordinates;
    roots.push_back(write_.at.condition);
    for (const Term root : roots) {
      for (const Term leaf : applications(t_, root, kThread)) {
        if (t_[t_[leaf].leaf()].role == Role::Thread) run[leaf] = leaf;
      }
    }
    for (const Term index : demand_.declared ? std::vector<Term>{} : a_.trace.block)
      run[index] = t_.constant(0);
    for (size_t depth = demand_.outer_loops(); depth < write_.at.context->loops.size(); depth++)
      run[iteration(depth)] = t_.constant(0);
    return run;
  }

  // The run exists, is the owner's, comes first, and writes the element.
  Term meets(const Run& run) {
    std::vector<Term> parts;
    Rewriter in_run(t_, kThread | kBlock | kIteration);
    for (const auto& [symbol, value] : run) {
      parts.push_back(t_.inside(value, t_.range(symbol)));
      if (t_.is(parts.back(), false)) return parts.back();
      in_run.replace(symbol, value);
    }
    if (const SymbolicGroup owner = demand_.owner(a_.trace); owner.unit == ir::Unit::Thread) {
      const Term rank = t_.sub(run.at(a_.trace.thread), owner.first);
      parts.push_back(t_.all({t_.not_negative(rank), t_.lt(rank, owner.size)}));
    }
    if (!demand_.declared) parts.push_back(in_run(a_.trace.block_exists));
    Term is_earlier = t_.boolean(!demand_.before || write_.at.position < demand_.before->position);
    for (size_t depth = demand_.before ? common_depth(write_.at, *demand_.before) : 0;
         depth-- > demand_.outer_loops();) {
      const Term then = run.at(iteration(depth));
      is_earlier =
          t_.any({t_.lt(then, iteration(depth)), t_.all({t_.eq(then, iteration(depth)), is_earlier})});
    }
    parts.push_back(is_earlier);
    for (size_t d = 0; d < write_.coordinates.size(); d++)
      parts.push_back(t_.eq(in_run(write_.coordinates[d]), demand_.coordinates[d]));
    const Term placed = t_.all(parts);
    return t_.is(placed, false) ? placed : t_.all({placed, in_run(write_.at.condition)});
  }

  const Analysis& a_;
  Terms& t_;
  const Demand& demand_;
  const Access& write_;
};

}  // namespace

bool is_met(const Analysis& analysis, const Demand& demand, const std::vector<const Access*>& writes) {
  Terms& t = analysis.terms;
  std::vector<Term> guesses;
  const auto suffice = [&] {
    const Term unmet = t.all({demand.condition, t.negation(t.any(guesses))});
    return analysis.prover.rules_out(unmet, demand.facts, Effort::Quick);
  };
  const size_t count = std::min(writes.size(), kMaxWritesTried);
  for (size_t tried = 1; tried <= count; tried++) {
    Writers(analysis, demand, *writes[tried - 1]).add_to(guesses);
    if (tried < count && std::has_single_bit(tried) && suffice()) return true;
  }
  return suffice();
}

}  // namespace safecuda::checker
