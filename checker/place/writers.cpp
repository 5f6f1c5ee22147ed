// Guesses which thread, in which iteration, makes a given write to a given element.
#include <algorithm>

#include "checker/logic/rewrite.h"
#include "checker/place/place.h"

namespace safecuda::checker {
namespace {

// Changes a run so that each term may have its wanted value, by reading them as digits: `32 * i + thread %
// 32`, or `(thread + 256 * i) / 33` with its remainder. The digits that they leave open stay as they were.
class DigitSolver {
 public:
  DigitSolver(Terms& terms, Run run) : t_(terms), run_(std::move(run)) {}

  void want(Term term, Term value) {
    if (is_open(term) && !wishes_[term].whole) wishes_[term].whole = value;
  }

  // A term is younger than its parts, so each has heard from all that hold it by its turn.
  Run solve() {
    while (!wishes_.empty()) {
      const auto wish = wishes_.extract(std::prev(wishes_.end()));
      pass_down(wish.key(), value_of(wish.key(), wish.mapped()));
    }
    // A swizzle is undone once the row that it mixes in is known.
    for (const auto& [mixed, value] : std::exchange(swizzles_, {})) {
      const std::vector<Term> sides = t_[mixed].args;
      const size_t known = t_.range(sides[0]).high < t_.range(sides[1]).high || !is_open(sides[0]) ? 0 : 1;
      const size_t other = is_open(sides[1 - known]) ? 1 - known : known;
      want(sides[other], t_.bitwise(Kind::BitXor, value, now(sides[1 - other])));
    }
    return wishes_.empty() ? run_ : solve();
  }

 private:
  // What is asked of a term: all of it, or its remainders and quotients by some divisors.
  struct Wish {
    Term whole{};
    std::map<Wide, Term, std::greater<>> remainders{};
    std::map<Wide, Term> quotients{};
  };

  // One part of a sum: `place * digit`, where only the digit is open.
  struct Part {
    Term digit;
    Term place;
    bool descends = false;
  };

  bool is_open(Term term) const {
    return std::ranges::any_of(run_, [&](const auto& entry) { return contains(t_, term, entry.first); });
  }

  Term now(Term term) {
    Rewriter in_run(t_, kThread | kBlock | kIteration);
    for (const auto& [symbol, value] : run_) in_run.replace(symbol, value);
    return in_run(term);
  }

  Term value_of(Term term, const Wish& wish) {
    if (wish.whole) return wish.whole;
    Term value = now(term);
    for (const auto& [divisor, low] : wish.remainders)
      value = t_.add(t_.scale(t_.div(value, divisor), divisor), t_.mod(low, divisor));
    for (const auto& [divisor, high] : wish.quotients)
      value = t_.add(t_.scale(high, divisor), t_.mod(value, divisor));
    return value;
  }

  void pass_down(Term term, Term value) {
    const Node node = t_[term];
    const bool divides = node.kind == Kind::Quotient || node.kind == Kind::Remainder;
    const Wide divisor = divides ? t_.value_of(node.args[1]).value_or(0) : node.value;
    if (run_.contains(term)) {
      run_[term] = value;
    } else if (node.kind == Kind::Sum || node.kind == Kind::Product) {
      split(term, value);
    } else if (node.kind == Kind::Wrap || node.kind == Kind::Overflow) {
      want(node.args[0], value);
    } else if (node.kind == Kind::BitXor) {
      swizzles_.emplace_back(term, value);
    } else if ((node.kind == Kind::Mod || node.kind == Kind::Remainder) && divisor > 0) {
      wishes_[node.args[0]].remainders.try_emplace(divisor, value);
    } else if ((node.kind == Kind::Div || node.kind == Kind::Quotient) && divisor > 0) {
      wishes_[node.args[0]].quotients.try_emplace(divisor, value);
    }
  }

  // A part with two open factors, or with none, counts as it is now.
  std::optional<Part> part_of(Term monomial, Wide coefficient) {
    Part part{{}, t_.constant(magnitude(coefficient)), coefficient < 0};
    for (const Term factor : t_.factors(monomial)) {
      if (is_open(factor) && part.digit) return std::nullopt;
      if (is_open(factor)) {
        part.digit = factor;
      } else {
        part.place = t_.mul(part.place, factor);
      }
    }
    const Kind kind = part.digit ? t_[part.digit].kind : Kind::Constant;
    const bool is_invertible = (kind >= Kind::Div && kind <= Kind::Overflow) || kind == Kind::BitXor;
    return is_invertible || run_.contains(part.digit) ? std::optional(part) : std::nullopt;
  }

  // A number that stands beside its own quotient, as in a warp's rank or a padded index, becomes two digits.
  Term in_digits(Term sum) {
    for (const auto& [part, unused] : t_.polynomial(sum).parts) {
      const Node quotient = t_[part];
      if (quotient.kind != Kind::Div || !is_open(part)) continue;
      const auto [piece, weight] = t_.polynomial(quotient.args[0]).parts.at(0);
      const Polynomial whole = t_.polynomial(sum);
      const auto beside = std::ranges::find(whole.parts, piece, &std::pair<Term, Wide>::first);
      if (beside == whole.parts.end() || beside->second % weight != 0) continue;
      const Term digits = t_.add(t_.scale(part, quotient.value), t_.mod(quotient.args[0], quotient.value));
      sum = t_.add(sum, t_.scale(t_.sub(digits, quotient.args[0]), beside->second / weight));
    }
    return sum;
  }

  void split(Term sum, Term value) {
    const Polynomial polynomial = t_.polynomial(in_digits(sum));
    Term rest = t_.add(value, -polynomial.constant);
    std::vector<Part> parts;
    const auto origin = [&](const Part& part) {
      return part.descends ? t_.range(part.digit).high : t_.range(part.digit).low;
    };
    for (const auto& [monomial, coefficient] : polynomial.parts) {
      const std::optional<Part> part = part_of(monomial, coefficient);
      const bool counts = part && t_.range(part->digit).bounded();
      if (counts) parts.push_back(*part);
      rest = t_.sub(rest, counts ? t_.scale(part->place, part->descends ? -origin(*part) : origin(*part))
                                 : t_.scale(now(monomial), coefficient));
    }
    std::ranges::stable_sort(parts, std::greater{},
                             [&](const Part& part) { return t_.range(part.place).high; });
    for (const Part& part : parts) {
      const std::optional<Wide> place = t_.value_of(part.place);
      const Term steps = place ? t_.div(rest, *place) : t_.quotient(rest, part.place);
      rest = place ? t_.mod(rest, *place) : t_.remainder(rest, part.place);
      want(part.digit, t_.add(t_.scale(steps, part.descends ? -1 : 1), origin(part)));
    }
  }

  Terms& t_;
  Run run_;
  std::map<Term, Wish> wishes_;
  std::vector<std::pair<Term, Term>> swizzles_;
};

// The reader itself, and the ends of its group; in its own iteration, the one before, and the first.
std::vector<Run> starting_points(const Analysis& a, const Demand& demand, const Access& write,
                                 const Run& first) {
  Terms& t = a.terms;
  const std::vector<Term> mine = a.trace.iterations(*write.at.context);
  const std::vector<Term> theirs =
      demand.before ? a.trace.iterations(*demand.before->context) : std::vector<Term>{};
  Run own = first;
  for (size_t depth = demand.outer_loops(); depth < std::min(mine.size(), theirs.size()); depth++)
    own[mine[depth]] = theirs[depth];
  std::vector<Run> starts = {own};
  if (first != own) starts.push_back(first);
  for (size_t depth = demand.outer_loops(); demand.before && depth < common_depth(write.at, *demand.before);
       depth++)
    starts.emplace_back(own)[mine[depth]] = t.add(mine[depth], -1);
  const SymbolicGroup owner = demand.owner(a.trace);
  const Term leader = owner.unit == ir::Unit::Thread ? owner.first : t.constant(0);
  const Term size = owner.unit == ir::Unit::Thread ? owner.size : t.constant(a.function.plan.threads);
  for (const Term thread : {leader, t.add(t.add(leader, size), -1)})
    starts.emplace_back(own)[a.trace.thread] = thread;
  return starts;
}

}  // namespace

std::vector<Run> guess_writers(const Analysis& a, const Demand& demand, const Access& write,
                               const Run& first) {
  std::vector<Run> guesses;
  for (const Run& start : starting_points(a, demand, write, first)) {
    DigitSolver solver(a.terms, start);
    for (size_t d = 0; d < write.coordinates.size(); d++)
      solver.want(write.coordinates[d], demand.coordinates[d]);
    for (const Term test : a.terms.conjuncts(write.at.condition)) {
      if (a.terms[test].kind == Kind::Zero) solver.want(a.terms[test].args[0], a.terms.constant(0));
    }
    guesses.insert(guesses.end(), {start, solver.solve()});
  }
  return guesses;
}

}  // namespace safecuda::checker
