// Finds a model of a nonlinear formula by giving values to enough symbols to make it linear.
#include "checker/explain/examples.h"
#include "checker/logic/rewrite.h"
#include "checker/logic/scrambling.h"

namespace safecuda::checker {
namespace {

constexpr Wide kSmallFactor = 3;
constexpr Wide kLargeFactor = Wide{1} << 16;
constexpr size_t kMaxSpared = 6;
constexpr int kMaxUndecided = 2;

// The symbol that occurs in the most divisors and factors, parameters before others.
std::optional<Term> busiest_factor(const Terms& terms, Term formula, Term spared) {
  std::map<Term, int> weights;
  visit_subterms(terms, formula, [&](Term term) {
    const Node& node = terms[term];
    const bool divides = node.kind == Kind::Quotient || node.kind == Kind::Remainder;
    if (divides || node.kind == Kind::Product) {
      for (const Term factor : std::span(node.args).subspan(divides ? 1 : 0)) {
        for (const Term leaf : applications(terms, factor, ~Traits{0})) {
          if (terms[leaf].args.empty() && leaf != spared)
            weights[leaf] += terms.has(leaf, kParameter) ? 3 : 1;
        }
      }
    }
    return terms.has(term, kNonlinear);
  });
  if (weights.empty()) return std::nullopt;
  return std::ranges::max_element(weights, {}, [](const auto& entry) { return entry.second; })->first;
}

// At the value, unless the formula plainly excludes it, as `size % 8 == 0` and `size < 3` do 3.
Term pinned_near(Terms& terms, Term formula, Term symbol, Wide wanted) {
  constexpr Wide kMaxAlignment = 256;
  const Interval range = terms.range(symbol);
  const Wide first = std::clamp(wanted, range.low, range.high);
  std::vector<Wide> values;
  for (Wide multiple = 1; multiple <= kMaxAlignment; multiple *= 2)
    values.push_back(first + floor_mod(-first, multiple));
  values.insert(values.end(), {2, 1, 0});
  values.erase(std::ranges::unique(values).begin(), values.end());
  for (const Wide number : values) {
    if (number < range.low || number > range.high) continue;
    const Term value = terms.constant(number);
    const Term pinned = terms.all({substitute(terms, formula, symbol, value), terms.eq(symbol, value)});
    if (!terms.is(pinned, false)) return pinned;
  }
  return terms.boolean(false);
}

struct Pinning {
  std::optional<Wide> wanted{};  // Or else the near miss's values.
  Term spared{};  // A size that stays free. With a wanted value, indices that must be pinned are 0.
};

// A wrap often needs one size to be huge, and the limits on arrays and grids then keep the others small.
std::vector<Pinning> pinnings_for(const Terms& terms, Term formula) {
  std::vector<Pinning> pinnings{{}, {kSmallFactor}, {kLargeFactor}};
  const size_t most = pinnings.size() + kMaxSpared;
  for (const Term size : applications(terms, formula, kParameter)) {
    if (pinnings.size() < most && terms[terms[size].leaf()].role == Role::Parameter &&
        terms.range(size).high > kSmallFactor)
      pinnings.push_back({kSmallFactor, size});
  }
  return pinnings;
}

std::optional<Model> try_pinnings(Terms& terms, Term formula, Model& near,
                                  const std::vector<Pinning>& pinnings, const LinearSolve& solve) {
  std::set<Term> tried;
  int undecided = 0;
  for (const auto& [wanted, spared] : pinnings) {
    if (spared && undecided >= kMaxUndecided) break;
    Term pinned = formula;
    while (const std::optional<Term> symbol = busiest_factor(terms, pinned, spared)) {
      const bool is_first = wanted && spared && !terms.has(*symbol, kParameter);
      pinned = pinned_near(terms, pinned, *symbol, is_first ? 0 : wanted.value_or(near.value(*symbol)));
    }
    if (terms.is(pinned, false) || !tried.insert(pinned).second) continue;
    Answer answer = solve(with_plain_wraps(terms, pinned));
    if (answer.model && answer.model->holds(formula)) return std::move(answer.model);
    undecided += answer.verdict == Verdict::Unknown ? 1 : 0;
  }
  return {};
}

}  // namespace

Term with_plain_wraps(Terms& t, Term formula) {
  const auto is_wrap = [&](Term term) {
    return t[term].kind == Kind::Wrap || t[term].kind == Kind::Overflow;
  };
  Rewriter plain(t, ~Traits{0}, [&](Term term, const std::vector<Term>& args) -> std::optional<Term> {
    if (!is_wrap(term) || holds_scrambled(t, term)) return std::nullopt;
    Polynomial parts = t.polynomial(args[0]);
    for (auto& [part, coefficient] : parts.parts) {
      if (is_wrap(part) && magnitude(coefficient) == 1 &&
          ir::size_of(t[part].type()) >= ir::size_of(t[term].type()))
        part = t[part].args[0];
    }
    const Term flat = t.sum(parts);
    parts = t.polynomial(flat);
    for (auto& [part, coefficient] : parts.parts) {
      const Node& node = t[part];
      if (node.kind == Kind::Mod)
        part = t.sub(node.args[0], t.scale(t.div(node.args[0], node.value), node.value));
    }
    const Term whole = t.sum(parts);
    return t.wrap(t[term].kind, t[whole].size < t[flat].size ? whole : flat, t[term].type());
  });
  return plain(formula);
}

std::optional<Model> pin_factors(Terms& terms, Term formula, Model near_miss, const LinearSolve& solve) {
  return try_pinnings(terms, formula, near_miss, pinnings_for(terms, formula), solve);
}

std::optional<Model> vary_factor(Terms& terms, Term formula, Model& model, Term leaf,
                                 const LinearSolve& solve) {
  std::vector<Pinning> pinnings = pinnings_for(terms, formula);
  pinnings.front().spared = leaf;
  return try_pinnings(terms, formula, model, pinnings, solve);
}

}  // namespace safecuda::checker
