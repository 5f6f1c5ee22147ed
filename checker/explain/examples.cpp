// The search for examples that are small and true, so that an error says n = 257 and not n = 1073741889.
#include "checker/explain/examples.h"

#include "checker/logic/rewrite.h"

namespace safecuda::checker {
namespace {

constexpr int kMaxShrinkQuestions = 150;
constexpr int kMaxLeftOpen = 3;  // Fixed factors make large numbers, on which the solver is slow to give up.
constexpr Wide kSmall = 1024;

// Parameters are made small first, as they are what the reader is shown. But the first iteration that
// shows a fault is the likeliest to be reached.
int shrink_order(Role role, bool iterations_first) {
  switch (role) {
    case Role::Parameter: return 1;
    case Role::Block: return 2;
    case Role::Iteration: return iterations_first ? 0 : 3;
    case Role::Exit: return 4;
    case Role::Thread: return 5;
    case Role::Loaded:
    case Role::Taken:
    case Role::Opaque:
    case Role::Placeholder: break;
  }
  return 6;
}

// Fixes one leaf after another at the least size that still allows a formula.
class Shrinker {
 public:
  Shrinker(Terms& terms, Prover& prover, Term formula, Model model)
      : t_(terms),
        prover_(prover),
        formula_(formula),
        model_(std::move(model)),
        has_products_(terms.has(formula, kNonlinear)) {}

  // Those that can be small go first, since fixing them leaves the rest linear.
  Model shrink(bool iterations_first) {
    std::vector<Term> leaves = applications(t_, formula_, ~Traits{0});
    const auto role = [&](Term leaf) { return t_[t_[leaf].leaf()].role; };
    std::erase_if(leaves, [&](Term leaf) { return role(leaf) == Role::Opaque; });
    std::ranges::stable_sort(leaves, {},
                             [&](Term leaf) { return shrink_order(role(leaf), iterations_first); });
    std::vector<Term> large;
    for (const Term leaf : leaves) {
      const bool cannot_wait = iterations_first && role(leaf) == Role::Iteration;
      if (cannot_wait || magnitude(model_.value(leaf)) <= kSmall ||
          allows(current(leaf), t_.inside(current(leaf), {-kSmall, kSmall}))) {
        fix(current(leaf));
      } else {
        large.push_back(leaf);
      }
    }
    for (const Term leaf : large) fix(current(leaf));
    return model_;
  }

 private:
  Term current(Term leaf) {
    for (const auto& [symbol, constant] : fixed_) leaf = substitute(t_, leaf, symbol, constant);
    return leaf;
  }

  // Only a model is of use here, so a product is not worth the prover's lemmas.
  bool allows(Term leaf, Term bound) {
    if (questions_ >= kMaxShrinkQuestions || left_open_ >= kMaxLeftOpen) return false;
    questions_ += t_.has(formula_, kNonlinear | kBitwise) ? 3 : 1;
    const auto solve = [&](Term easier) {
      Answer answer = prover_.solve(easier, Effort::Quick);
      left_open_ += has_products_ && answer.verdict == Verdict::Unknown ? 1 : 0;
      return answer;
    };
    const Term asked = t_.all({formula_, bound});
    std::optional<Model> model = t_.has(asked, kNonlinear) ? vary_factor(t_, asked, model_, leaf, solve)
                                                           : solve(with_plain_wraps(t_, asked)).model;
    if (!model || !model->holds(asked)) return false;
    model_ = std::move(*model);
    return true;
  }

  void fix(Term leaf) {
    if (model_.value(leaf) < 0) allows(leaf, t_.not_negative(leaf));
    const Term size = t_.scale(leaf, model_.value(leaf) < 0 ? -1 : 1);
    // Try sizes in growing steps, then halve the gap.
    for (Wide low = std::max<Wide>(t_.range(size).low, 0);
         low < model_.value(size) && questions_ < kMaxShrinkQuestions;) {
      const Wide guess =
          std::min(low < 4 ? low : low * std::min(low, kSmall), (low + model_.value(size) - 1) / 2);
      if (!allows(leaf, t_.inside(size, {0, guess}))) low = guess + 1;
    }
    const Term chosen = t_.constant(model_.value(leaf));
    if (t_[leaf].kind == Kind::Apply && t_[leaf].args.empty()) {
      formula_ = substitute(t_, formula_, leaf, chosen);
      fixed_.emplace_back(leaf, chosen);
    }
    formula_ = t_.all({formula_, t_.eq(leaf, chosen)});
  }

  Terms& t_;
  Prover& prover_;
  Term formula_;
  Model model_;
  bool has_products_;  // At the start.
  std::vector<std::pair<Term, Term>> fixed_;
  int questions_ = 0;
  int left_open_ = 0;
};

}  // namespace

bool can_run(const Analysis& analysis) {
  Terms& t = analysis.terms;
  const std::vector<Point>& points = analysis.trace.admissions;
  const auto impossible = [&](const Point& point) {
    const Term reached = t.all({point.condition, t.all(analysis.trace.facts_at(point.facts))});
    return analysis.prover.solve(reached, Effort::Full).verdict == Verdict::Impossible;
  };
  if (!impossible(points.back())) return true;

  // The launcher's own checks have no place, so they are shown at the last condition that was written.
  auto culprit = std::ranges::find_if(points, impossible);
  if (!culprit->op && culprit != points.begin()) --culprit;
  analysis.failures.add({claim::Plain::CanRun, *culprit});
  return false;
}

// A formula knows only a few iterations of a loop without a closed form.
std::optional<Occasion> review_example(const Analysis& a, Term formula, Model& model, int round) {
  Terms& t = a.terms;
  model = Shrinker(t, a.prover, formula, std::move(model)).shrink(round > 0);
  Rewriter concrete(t, kParameter, [&](Term term, const std::vector<Term>& args) -> std::optional<Term> {
    return t[term].kind == Kind::Apply && args.empty() ? std::optional(t.constant(model.value(term)))
                                                       : std::nullopt;
  });
  for (const Term last : applications(t, formula, kExit)) {
    if (t[t[last].leaf()].role != Role::Exit) continue;
    const ExitRule& rule = *t.exit_rule(last);
    std::vector<Term> inputs = t[last].args;
    for (Term& input : inputs) input = t.constant(model.value(input));
    const Term stops = t.negation(concrete(goes_on_after(t, rule, inputs, rule.iteration)));
    Answer earlier =
        a.prover.solve(t.all({stops, t.lt(rule.iteration, t.constant(model.value(last)))}), Effort::Full);
    if (earlier.verdict != Verdict::Impossible)
      return Occasion{last, earlier.model ? earlier.model->value(rule.iteration) : 0};
  }
  return std::nullopt;
}

Term whatever_the_data(Terms& t, Term condition, bool wanted) {
  if (!t.has(condition, kData)) return condition;
  const Node& node = t[condition];
  if (node.kind == Kind::Not) return t.negation(whatever_the_data(t, node.args[0], !wanted));
  if (node.kind == Kind::And) {
    std::vector<Term> parts = node.args;
    for (Term& part : parts) part = whatever_the_data(t, part, wanted);
    return t.all(parts);
  }
  if (node.kind != Kind::NotNegative) return t.boolean(!wanted);
  Polynomial side = t.polynomial(node.args[0]);
  for (auto& [part, coefficient] : side.parts) {
    if (!t.has(part, kData)) continue;
    const Interval range = t.range(part);
    if (!range.within(Interval{-kEndless * 8, kEndless * 8})) return t.boolean(!wanted);
    part = t.constant((coefficient > 0) == wanted ? range.low : range.high);
  }
  return t.not_negative(t.sum(side));
}

// A check is refuted if it fails for some launch whatever the data, or else wherever it is reached.
Term refutation(const Analysis& a, const Obligation& check, const Question& fails) {
  if (a.function[check.at.op].info<ir::CheckInfo>().kind != ir::CheckKind::Bounds ||
      a.terms.has(check.claim, kData))
    return {};
  const Term certain = whatever_the_data(a.terms, fails.fault, true);
  if (certain == fails.fault || a.prover.decide(certain, fails.facts, Effort::Full) == Verdict::Possible)
    return certain;
  return a.prover.rules_out(a.terms.all({check.at.condition, check.claim}), fails.facts, Effort::Quick)
             ? fails.fault
             : Term{};
}

}  // namespace safecuda::checker
