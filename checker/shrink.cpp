#include "checker/shrink.h"

#include "checker/logic/rewrite.h"

namespace safecuda::checker {
namespace {

constexpr int kMaxShrinkQuestions = 150;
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
      : t_(terms), prover_(prover), formula_(formula), model_(std::move(model)) {}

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
          allows(t_.inside(current(leaf), {-kSmall, kSmall}))) {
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

  bool allows(Term bound) {
    if (questions_ >= kMaxShrinkQuestions) return false;
    questions_ += t_.has(formula_, kNonlinear | kBitwise) ? 3 : 1;
    Answer answer = prover_.solve(t_.all({formula_, bound}), Effort::Quick);
    if (answer.model) model_ = std::move(*answer.model);
    return answer.verdict == Verdict::Possible;
  }

  void fix(Term leaf) {
    if (model_.value(leaf) < 0) allows(t_.not_negative(leaf));
    const Term size = t_.scale(leaf, model_.value(leaf) < 0 ? -1 : 1);
    // Try sizes in growing steps, then halve the gap.
    for (Wide low = std::max<Wide>(t_.range(size).low, 0);
         low < model_.value(size) && questions_ < kMaxShrinkQuestions;) {
      const Wide guess =
          std::min(low < 4 ? low : low * std::min(low, kSmall), (low + model_.value(size) - 1) / 2);
      if (!allows(t_.inside(size, {0, guess}))) low = guess + 1;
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
  std::vector<std::pair<Term, Term>> fixed_;
  int questions_ = 0;
};

}  // namespace

Model shrink(Terms& terms, Prover& prover, Term formula, Model model, bool iterations_first) {
  return Shrinker(terms, prover, formula, std::move(model)).shrink(iterations_first);
}

}  // namespace safecuda::checker
