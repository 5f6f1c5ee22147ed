#include "checker/prove/pipelines/series.h"

#include <algorithm>
#include <set>
#include <utility>

namespace safecuda::checker {
namespace {

constexpr int kMaxPieces = 64;  // Of one closed form.
constexpr Wide kMaxPeriod = 16;
constexpr Wide kMaxLookahead = 16;  // In iterations, of a test that repeats the loop's own.
constexpr Wide kMaxUnrolled = 32;   // A loop that may be longer is tried for only
constexpr Wide kExampleTrips = 4;   // this many iterations.

// slope * index + start
struct Line {
  Wide slope = 0;
  Term start;
};

std::optional<Line> line_of(Terms& t, Term term, Term index) {
  Polynomial rest = t.polynomial(term);
  const auto own = std::ranges::find(rest.parts, index, &std::pair<Term, Wide>::first);
  if (own == rest.parts.end()) return std::nullopt;
  const Wide slope = own->second;
  rest.parts.erase(own);
  const Term start = t.sum(rest);
  return contains(t, start, index) ? std::nullopt : std::optional(Line{slope, start});
}

// A test that holds from iteration `from` up to iteration `to`. Either may be missing.
struct Window {
  Term test;
  Term from{};
  Term to{};
};

std::optional<Window> window_of(Terms& t, Term test, const Iterations& loop) {
  const Kind kind = t[test].kind;
  if (kind != Kind::NotNegative && kind != Kind::Zero) return std::nullopt;
  if (const std::optional<Line> line = line_of(t, t[test].args[0], loop.index)) {
    const Wide slope = magnitude(line->slope);
    const auto over_slope = [&](Term term) { return slope == 1 ? term : t.div(term, slope); };
    const Term start = t.scale(line->start, line->slope > 0 ? 1 : -1);
    Window window{test};
    if (kind == Kind::Zero || line->slope > 0) window.from = t.scale(over_slope(start), -1);
    if (kind == Kind::Zero || line->slope < 0) window.to = t.add(over_slope(t.scale(start, -1)), 1);
    return window;
  }
  for (Wide ahead = 1; loop.admits && ahead <= kMaxLookahead; ahead++) {
    const Term admitted = substitute(t, loop.admits, loop.index, t.add(loop.index, ahead));
    if (admitted == test) return Window{test, {}, t.add(loop.trips, -ahead)};
    if (admitted == t.negation(test)) return Window{test, t.add(loop.trips, -ahead), {}};
  }
  return std::nullopt;
}

std::vector<Term> tests_of(const Terms& t, Term addend, Term index) {
  std::vector<Term> tests;
  visit_subterms(t, addend, [&](Term part) {
    if (t[part].is_boolean() && contains(t, part, index)) tests.push_back(part);
    return t.has(part, kIteration);
  });
  return tests;
}

// The first iteration that fails a guard of the form `index * stride < room`, whose stride is positive.
std::optional<Term> end_of_guard(Terms& t, Term guard, Term index) {
  if (!t.side_of(guard)) return std::nullopt;
  const Term left = t.add(t.side_of(guard), 1);
  const Term room = substitute(t, left, index, t.constant(0));
  const Term stride = t.sub(room, substitute(t, left, index, t.constant(1)));
  if (t.range(stride).low < 1 || t.add(left, t.mul(index, stride)) != room) return std::nullopt;
  return t.quotient(t.add(t.max(room, t.constant(0)), t.add(stride, -1)), stride);
}

// The period and the residue of a guard that admits one iteration in every few.
std::optional<std::pair<Wide, Wide>> beat_of_guard(Terms& t, Term guard, Term index) {
  for (Wide period = 2; period <= kMaxPeriod; period++) {
    if (substitute(t, guard, index, t.add(index, period)) != guard) continue;
    std::vector<Wide> residues;
    for (Wide residue = 0; residue < period; residue++) {
      if (!t.is(substitute(t, guard, index, t.constant(residue)), false)) residues.push_back(residue);
    }
    if (residues.size() != 1 || !t.is(substitute(t, guard, index, t.constant(residues[0])), true)) break;
    return std::pair{period, residues[0]};
  }
  return std::nullopt;
}

std::optional<Window> first_window(Terms& t, Term addend, const Iterations& loop) {
  for (const Term test : tests_of(t, addend, loop.index)) {
    if (const std::optional<Window> window = window_of(t, test, loop)) return window;
  }
  return std::nullopt;
}

Term with_value(Terms& t, Term term, Term test, bool value) {
  return substitute(t, term, test, t.boolean(value));
}

}  // namespace

Series::Series(const Analysis& analysis, Guards guards)
    : a_(analysis),
      t_(analysis.terms),
      guards_(guards),
      count_(t_.symbol({Role::Iteration, {0, kEndless + 1}})) {}

Term Series::at(Term sum, Term count) { return substitute(t_, sum, count_, count); }

// A product that stays linear.
std::optional<Term> Series::times(Term invariant, Term count) {
  const Polynomial parts = t_.polynomial(invariant);
  Term product = t_.scale(count, parts.constant);
  for (const auto& [part, factor] : parts.parts) {
    const Node node = t_[part];
    if (node.kind != Kind::Choice) return std::nullopt;
    const std::optional<Term> then = times(node.args[1], count);
    const std::optional<Term> otherwise = times(node.args[2], count);
    if (!then || !otherwise) return std::nullopt;
    product = t_.add(product, t_.scale(t_.choice(node.args[0], *then, *otherwise), factor));
  }
  return product;
}

std::optional<Term> Series::periodic(Term addend, Term index, Term low, Term high) {
  Wide period = 1;
  visit_subterms(t_, addend, [&](Term part) {
    if (t_[part].kind == Kind::Mod && period <= kMaxPeriod && contains(t_, part, index))
      period *= std::min(t_[part].value, kMaxPeriod + 1) / gcd(period, t_[part].value);
    return t_.has(part, kIteration);
  });
  if (period <= 1 || period > kMaxPeriod || substitute(t_, addend, index, t_.add(index, period)) != addend)
    return std::nullopt;
  std::vector<Term> parts;
  for (Wide residue = 0; residue < period; residue++) {
    const auto below = [&](Term end) { return t_.div(t_.add(end, period - 1 - residue), period); };
    const std::optional<Term> part = times(substitute(t_, addend, index, t_.constant(residue)),
                                           t_.sub(below(t_.max(low, high)), below(low)));
    if (!part) return std::nullopt;
    parts.push_back(*part);
  }
  return t_.total(parts);
}

// Cuts the iterations where a test changes its answer, until none is left.
std::optional<Term> Series::closed_between(Term addend, const Iterations& loop, Term low, Term high,
                                           int& budget) {
  if (!contains(t_, addend, loop.index)) return times(addend, t_.max(t_.sub(high, low), t_.constant(0)));
  if (budget-- <= 0) return std::nullopt;
  const std::optional<Window> window = first_window(t_, addend, loop);
  if (!window) return periodic(addend, loop.index, low, high);

  std::vector<Term> pieces;
  const auto add_piece = [&](bool holds, Term from, Term to) {
    const std::optional<Term> piece =
        closed_between(with_value(t_, addend, window->test, holds), loop, from ? t_.max(low, from) : low,
                       to ? t_.min(high, to) : high, budget);
    if (piece) pieces.push_back(*piece);
    return piece.has_value();
  };
  const bool has_all = add_piece(true, window->from, window->to) &&
                       (!window->from || add_piece(false, {}, window->from)) &&
                       (!window->to || add_piece(false, window->to, {}));
  return has_all ? std::optional(t_.total(pieces)) : std::nullopt;
}

// A value such as `s + 2` may wrap, once. The sum keeps that wrap in sight, so that an error can blame it.
std::optional<Term> Series::closed(Term addend, const Iterations& loop) {
  std::vector<Term> fits;
  const auto unwrapped = [&](bool exactly) {
    Rewriter unwrap(t_, kIteration, [&](Term term, const std::vector<Term>& args) -> std::optional<Term> {
      if (t_[term].kind == Kind::Min && contains(t_, term, loop.index))
        return t_.choice(t_.le(args[0], args[1]), args[0], args[1]);
      if ((t_[term].kind != Kind::Overflow && t_[term].kind != Kind::Wrap) ||
          !line_of(t_, args[0], loop.index))
        return std::nullopt;
      const Interval type = Interval::of(t_[term].type());
      const Wide size = type.high - type.low + 1;
      const Term value = args[0];
      if (!t_.range(value).within({type.low - size, type.high + size})) return std::nullopt;
      if (exactly) {
        return t_.choice(t_.lt(t_.constant(type.high), value), t_.add(value, -size),
                         t_.choice(t_.lt(value, t_.constant(type.low)), t_.add(value, size), value));
      }
      for (const Term edge : {t_.constant(0), t_.add(count_, -1)}) {
        const Term there = substitute(t_, value, loop.index, edge);
        fits.push_back(t_.eq(t_.wrap(t_[term].kind, there, t_[term].type()), there));
      }
      return value;
    });
    int budget = kMaxPieces;
    return closed_between(unwrap(addend), loop, t_.constant(0), count_, budget);
  };
  const std::optional<Term> ideal = unwrapped(false);
  if (!ideal || fits.empty()) return ideal;
  const std::optional<Term> exact = unwrapped(true);
  return exact ? std::optional(t_.choice(t_.all(fits), *ideal, *exact)) : std::nullopt;
}

Term Series::applied(const Unknown& unknown, const Iterations& loop) {
  std::vector<Term> args{count_};
  for (const size_t depth : unknown.outer) args.push_back(loop.outer[depth]);
  return t_.apply(unknown.leaf, std::move(args));
}

// One iteration suggests the constant, and then it is proved for all.
std::optional<Wide> Series::constant_difference(Term difference, const Iterations& loop) {
  const auto always_is = [&](Wide constant) {
    const Term differs = t_.all({loop.finished, t_.negation(t_.eq(difference, t_.constant(constant)))});
    return a_.prover.rules_out(differs, loop.facts, Effort::Quick, Topic::Counts);
  };
  if (always_is(0)) return 0;
  Answer sample = a_.prover.solve(t_.all({loop.finished, t_.all(loop.facts)}), Effort::Quick);
  const Wide guess = sample.model ? sample.model->value(difference) : 0;
  return guess != 0 && always_is(guess) ? std::optional(guess) : std::nullopt;
}

// Where a loop is the rest of another, after a peeled iteration or a split. It is only a guess.
std::optional<Term> Series::iterations_skipped(const Unknown& unknown, const Iterations& loop) {
  if (!unknown.loop.counter || !loop.counter) return std::nullopt;
  Rewriter here(t_, kIteration);
  for (size_t depth = 0; depth < loop.outer.size(); depth++)
    here.replace(unknown.loop.outer[depth], loop.outer[depth]);
  here.replace(unknown.loop.index, loop.index);
  const Term theirs = here(unknown.loop.counter);
  const Term step = t_.sub(substitute(t_, theirs, loop.index, t_.add(loop.index, 1)), theirs);
  const Term ahead = t_.sub(loop.counter, theirs);
  if (t_.value_of(ahead) == Wide{0} || contains(t_, ahead, loop.index)) return std::nullopt;
  if (ahead == step) return t_.constant(1);
  if (t_.value_of(step).value_or(0) == 0) return std::nullopt;
  return t_.max(t_.quotient(ahead, step), t_.constant(0));
}

std::optional<Series::Sum> Series::continued(const Unknown& unknown, Term addend, const Iterations& loop,
                                             Term skipped, bool asks_solver) {
  const Term sum = applied(unknown, loop);
  const Term difference =
      t_.sub(addend, addend_of(t_, *t_.sum_rule(sum), t_[sum].args, t_.add(loop.index, skipped)));
  const std::optional<Wide> constant =
      asks_solver ? constant_difference(difference, loop) : t_.value_of(difference);
  if (!constant) return std::nullopt;
  const Term part =
      t_.value_of(skipped) == Wide{0} ? sum : t_.sub(at(sum, t_.add(count_, skipped)), at(sum, skipped));
  return Sum{t_.add(part, t_.scale(count_, *constant)),
             t_.implies(loop.finished, t_.eq(difference, t_.constant(*constant)))};
}

std::optional<Series::Sum> Series::known(Term addend, const Iterations& loop) {
  for (const bool asks_solver : {false, true}) {
    for (const Unknown& unknown : unknowns_) {
      const bool nests_alike = unknown.loop.outer.size() == loop.outer.size();
      if (!nests_alike && (asks_solver || !unknown.outer.empty())) continue;
      const std::optional<Term> skipped = nests_alike ? iterations_skipped(unknown, loop) : std::nullopt;
      std::optional<Sum> sum =
          skipped ? continued(unknown, addend, loop, *skipped, asks_solver) : std::nullopt;
      if (!sum) sum = continued(unknown, addend, loop, t_.constant(0), asks_solver);
      if (sum) return sum;
    }
  }
  return std::nullopt;
}

Term Series::introduce(Term addend, const Iterations& loop) {
  Unknown& unknown = unknowns_.emplace_back(Unknown{t_.declare({Role::Opaque, {0, kUnbounded}}), loop});
  SumRule rule{{}, loop.index, t_.max(addend, t_.constant(0))};
  for (size_t depth = 0; depth < loop.outer.size(); depth++) {
    if (!contains(t_, addend, loop.outer[depth])) continue;
    unknown.outer.push_back(depth);
    rule.inputs.push_back(loop.outer[depth]);
  }
  t_.define(unknown.leaf, rule);
  return applied(unknown, loop);
}

// A prefetch for the next work item is a test that the other side lacks, so what it adds is summed apart.
Term Series::without_guard(Term addend, const Iterations& loop, std::vector<Term>& guarded_sums) {
  if (!contains(t_, addend, loop.index)) return addend;
  if (const std::optional<Term> whole = closed(addend, loop)) {
    guarded_sums.push_back(*whole);
    return t_.constant(0);
  }
  const std::optional<Window> window = first_window(t_, addend, loop);
  if (!window) return addend;
  const Term rest = with_value(t_, addend, window->test, false);
  const std::optional<Wide> extra =
      constant_difference(t_.sub(with_value(t_, addend, window->test, true), rest), loop);
  const std::optional<Term> times_held = extra ? closed(t_.flag(window->test), loop) : std::nullopt;
  if (!extra || !times_held) return addend;
  guarded_sums.push_back(t_.scale(*times_held, *extra));
  return rest;
}

// Over the iterations before `end`, which are those that pass the guard.
Series::Sum Series::sum_until(Term addend, const Iterations& loop, Term guard, Term end) {
  Iterations first = loop;
  first.finished = t_.all({loop.finished, guard});
  const Sum all = sum({addend}, first);
  const Term is_early = t_.lt(loop.index, end);
  return {at(all.value, t_.min(count_, end)),
          t_.all({all.lemma, t_.implies(guard, is_early), t_.implies(is_early, guard)})};
}

Series::Sum Series::sum_every(Term addend, const Iterations& loop, Wide period, Wide residue) {
  const Term original = t_.add(t_.scale(loop.index, period), residue);
  const auto spread = [&](Term term) { return term ? substitute(t_, term, loop.index, original) : term; };
  const Term finished = t_.all({spread(loop.finished), t_.inside(original, t_.range(loop.index))});
  const Sum all =
      sum({spread(addend)}, {loop.index, loop.outer, finished, loop.facts, {}, {}, spread(loop.counter)});
  return {at(all.value, t_.div(t_.add(count_, period - 1 - residue), period)),
          substitute(t_, all.lemma, loop.index, t_.div(loop.index, period))};
}

std::optional<Series::Sum> Series::lifted(Term addend, const Iterations& loop) {
  for (const Term test : tests_of(t_, addend, loop.index)) {
    for (const bool passes : {true, false}) {
      if (with_value(t_, addend, test, !passes) != t_.constant(0)) continue;
      const Term guard = passes ? test : t_.negation(test);
      const std::optional<Term> end = end_of_guard(t_, guard, loop.index);
      const auto beat = beat_of_guard(t_, guard, loop.index);
      has_guards_ |= end || beat;
      if (guards_ == Guards::Kept) continue;
      const Term passed = with_value(t_, addend, test, passes);
      if (end) return sum_until(passed, loop, guard, *end);
      if (beat) return sum_every(passed, loop, beat->first, beat->second);
    }
  }
  return std::nullopt;
}

Series::Sum Series::sum(const std::vector<Term>& addends, const Iterations& loop) {
  std::vector<Term> sums;
  for (const Term addend : addends) {
    if (const std::optional<Term> form = closed(addend, loop)) sums.push_back(*form);
  }
  if (sums.size() == addends.size()) return {t_.total(sums), t_.boolean(true)};
  if (const std::optional<Sum> some = lifted(t_.total(addends), loop)) return *some;
  if (const std::optional<Sum> whole = known(t_.total(addends), loop)) return *whole;
  sums.clear();
  Term rest = t_.constant(0);
  for (const Term addend : addends) rest = t_.add(rest, without_guard(addend, loop, sums));
  const std::optional<Sum> shared = sums.empty() ? std::nullopt : known(rest, loop);
  Sum result = shared ? *shared : Sum{introduce(rest, loop), t_.boolean(true)};
  result.value = t_.add(result.value, t_.total(sums));
  return result;
}

Series::Unrolled Series::unrolled(Term formula) {
  std::vector<Term> limits;
  Rewriter unroll(t_, kData, [&](Term term, const std::vector<Term>& args) -> std::optional<Term> {
    const SumRule* rule = t_.sum_rule(term);
    if (!rule) return std::nullopt;
    const auto addend = [&](Wide iteration) {
      return unroll(addend_of(t_, *rule, args, t_.constant(iteration)));
    };
    if (!contains(t_, rule->addend, rule->iteration))
      return t_.mul(t_.max(args[0], t_.constant(0)), addend(0));
    const Wide most = t_.range(args[0]).high <= kMaxUnrolled ? t_.range(args[0]).high : kExampleTrips;
    limits.push_back(t_.le(args[0], t_.constant(most)));
    std::vector<Term> addends;
    for (Wide i = 0; i < most; i++)
      addends.push_back(t_.choice(t_.lt(t_.constant(i), args[0]), addend(i), t_.constant(0)));
    return t_.total(addends);
  });
  const Term written_out = unroll(formula);
  const Term limited = t_.all(limits);
  return {t_.all({written_out, limited}), t_.is(limited, true)};
}

}  // namespace safecuda::checker
