#include "checker/algebra/inequalities.h"

#include "checker/logic/rewrite.h"

namespace safecuda::checker::algebra {
namespace {

constexpr size_t kMaxDepth = 30;
constexpr size_t kMaxGrowth = 12;  // In monomials, by one step.
constexpr ptrdiff_t kMaxUses = 2;  // Of one fact, on the way to one goal.
constexpr int kBriefSteps = 300;
constexpr size_t kMaxTried = 4;        // Of the steps from one goal.
constexpr Wide kHuge = Wide{1} << 24;  // A bound beyond this comes from a type, and not from a program.

bool has_cases(const Node& node) { return node.kind == Kind::Choice || node.kind == Kind::Min; }

}  // namespace

// The ways to cancel one monomial of a goal.
class Inequalities::Steps {
 public:
  Steps(Inequalities& owner, const Poly& goal, Monomial pivot)
      : t_(owner.t_),
        known_(owner.known_),
        notes_(owner.notes_),
        used_(owner.used_),
        goal_(goal),
        pivot_(std::move(pivot)),
        weight_(goal.coefficient(pivot_)) {}

  std::vector<Step> best_first() {
    for (const Poly& fact : known_.facts()) {
      const Poly opposite = -fact;
      const auto is_undone = [&](const Poly& used) { return used.is_shift_of(opposite); };
      if (std::ranges::any_of(used_, is_undone) || std::ranges::count(used_, fact) >= kMaxUses) continue;
      for (const auto& [monomial, coefficient] : fact) by_fact(fact, monomial, coefficient);
    }
    by_ranges();
    if (weight_ < 0) by_larger_monomials();
    std::ranges::stable_sort(found_, {}, &std::pair<Score, Step>::first);
    std::vector<Step> steps;
    for (auto& [score, step] : found_) {
      if (steps.size() < kMaxTried && std::ranges::count(steps, step.rest, &Step::rest) == 0)
        steps.push_back(std::move(step));
    }
    return steps;
  }

 private:
  using Score = std::array<size_t, 9>;  // The less the better.

  void by_fact(const Poly& fact, const Monomial& monomial, Wide coefficient) {
    if (monomial.empty()) return;
    const bool bears = divides(monomial, pivot_) || divides(pivot_, monomial);
    if (bears && !varies(t_, monomial) && takes_apart(fact, monomial)) return;
    const bool is_alike = (coefficient < 0) == (weight_ < 0);
    if (is_alike && divides(monomial, pivot_)) return cancel(fact, monomial, coefficient);
    if (weight_ > 0) return;
    // A bound on `m * n` is one on `m` too.
    if (is_alike && !pivot_.empty() && divides(pivot_, monomial) &&
        known_.range(without(monomial, pivot_)).low > 0) {
      add(1, {1, fact, {}});
      if (weight_ != -1) add(1, {-weight_, fact, {}});
    }
    // By `i + j > 0`, the goal's `n * i + n * j` pays for its `-n`.
    if (!is_alike && fact.constant() < 0) {
      const Wide own = goal_.coefficient((Poly(pivot_) * Poly(monomial)).begin()->first);
      if (own > 0) add(coefficient, {Poly(pivot_, own), fact, {}});
    }
  }

  // To bound n by `16 * ceil_div(n, 16)` is of use only to a goal that has that quotient.
  bool takes_apart(const Poly& fact, const Monomial& sizes) const {
    return std::ranges::any_of(fact.atoms(), [&](Term atom) {
      const auto is_within = [&](Term size) { return size != atom && contains(t_, atom, size); };
      return t_[atom].kind != Kind::Apply && std::ranges::any_of(sizes, is_within) &&
             goal_.cofactor({atom}) == 0;
    });
  }

  // From all the monomials that hold the fact's, or from those of one sign, or from the pivot alone.
  void cancel(const Poly& fact, const Monomial& monomial, Wide coefficient, bool is_by_range = false) {
    const Poly all = goal_.cofactor(monomial) * (coefficient < 0 ? -1 : 1);
    const Wide common = gcd(coefficient, gcd(all.content(), all.constant()));
    Poly alike;
    for (const auto& [rest, times] : all) alike.add(rest, std::max<Wide>(times, 0));
    for (const Poly& factor : std::set{all, alike, Poly(without(pivot_, monomial), magnitude(weight_))})
      add(magnitude(coefficient) / common, {factor.floor_divided(common), fact, {}, is_by_range});
  }

  void by_ranges() {
    for (const Term atom : std::set(pivot_.begin(), pivot_.end())) {
      const Monomial alone{atom};
      const Interval range = known_.range(alone);
      if (weight_ < 0 && range.high < kUnbounded) cancel(range.high - Poly(alone), alone, -1, true);
      if (weight_ > 0 && range.low < 0 && range.low > -kUnbounded)
        cancel(Poly(alone) - range.low, alone, 1, true);
    }
  }

  // `m * n` pays for `-m` where n is at least 1.
  void by_larger_monomials() {
    for (const auto& [monomial, coefficient] : goal_) {
      if (coefficient < 0 || monomial == pivot_ || !divides(pivot_, monomial)) continue;
      const Monomial extra = without(monomial, pivot_);
      const Wide low = known_.range(extra).low;
      if (low <= 0) continue;
      const Wide needed = std::min(coefficient, -floor_div(weight_, low));
      add(1, {Poly(pivot_, needed), Poly(extra) - low, {}, true});
      if (const Poly all = goal_.cofactor(extra); all.size() > 1) add(1, {all, Poly(extra) - low, {}, true});
    }
  }

  // What steps of that kind would leave, if each took the first monomial that serves.
  Poly paid_by_larger_monomials(const Poly& poly) const {
    Poly rest = poly;
    for (const auto& [owing, weight] : poly) {
      if (weight > 0 || owing.empty() || known_.range(owing).low < 0) continue;
      for (const auto& [larger, coefficient] : poly) {
        if (coefficient < 0 || rest.coefficient(owing) >= 0 || !divides(owing, larger)) continue;
        const Wide low = known_.range(without(larger, owing)).low;
        if (low <= 0) continue;
        const Wide used = std::min(rest.coefficient(larger), -floor_div(rest.coefficient(owing), low));
        rest.add(larger, -used);
        rest.add(owing, saturating_product(used, low));
      }
    }
    return rest;
  }

  // Where each atom is as small as it can be, the facts nearly always hold, and so must a goal.
  Wide at_least_atoms(const Poly& poly) const {
    Wide sum = 0;
    for (const auto& [monomial, coefficient] : poly)
      sum =
          saturating_sum(sum, saturating_product(coefficient, std::max<Wide>(known_.range(monomial).low, 0)));
    return sum;
  }

  void add(Wide scale, Step step) {
    const size_t work = goal_.size() + step.factor.size() * step.fact.size();
    notes_.steps_left -= static_cast<int>(1 + work / kMaxGrowth);
    // An integer that is more than -1 is not negative.
    step.rest = goal_ * scale + (scale - 1) - step.factor * step.fact;
    if (step.rest.size() > goal_.size() + kMaxGrowth || step.rest.is_saturated() ||
        known_.least(-step.rest) > 0)
      return;
    if (!step.rest.is_constant()) step.rest = step.rest.floor_divided(step.rest.content());
    if (const std::optional<Score> score = score_of(step)) found_.emplace_back(*score, std::move(step));
  }

  std::optional<Score> score_of(const Step& step) const {
    const auto owes = [&](const auto& part) {
      return !part.first.empty() && known_.least(part.first, part.second) < 0;
    };
    const Poly unpaid = paid_by_larger_monomials(step.rest);
    const bool is_factor_plain = known_.least(paid_by_larger_monomials(step.factor)) >= 0;
    // Once the end is in sight, each step must bring it nearer.
    if (is_factor_plain && known_.least(unpaid) >= 0)
      return Score{0, static_cast<size_t>(std::ranges::count_if(step.rest, owes)), step.rest.size()};

    const Wide sample = at_least_atoms(step.rest);
    if (sample < std::min<Wide>(at_least_atoms(goal_), 0) - kHuge) return std::nullopt;
    if (step.fact.constant() > kHuge && !step.factor.is_constant()) return std::nullopt;
    size_t kept_indices = 0;
    size_t owing_indices = 0;
    size_t owing_degrees = 0;
    for (const auto& part : unpaid) {
      const bool is_index = varies(t_, part.first);
      kept_indices += is_index && goal_.coefficient(part.first) != 0 ? 1 : 0;
      owing_indices += is_index && owes(part) ? 1 : 0;
      owing_degrees += owes(part) ? part.first.size() : 0;
    }
    const bool looks_false = sample < 0 || at_least_atoms(step.factor) < 0;
    const bool is_loose = step.is_by_range && step.fact.constant() > 0;
    return Score{1,        looks_false,   !is_factor_plain, kept_indices,    owing_indices,
                 is_loose, owing_degrees, step.is_by_range, step.rest.size()};
  }

  const Terms& t_;
  const Known& known_;
  Notes& notes_;
  const std::vector<Poly>& used_;
  const Poly& goal_;
  Monomial pivot_;
  Wide weight_;
  std::vector<std::pair<Score, Step>> found_;
};

bool Inequalities::prove(const Poly& not_negative, int detours) {
  for (int allowed = 0; allowed <= detours; allowed++) {
    if (search(not_negative, allowed)) return true;
  }
  return false;
}

bool Inequalities::prove_briefly(const Poly& not_negative, int detours) {
  const int kept = std::max(notes_.steps_left - kBriefSteps * (1 + detours), 0);
  notes_.steps_left -= kept;
  const bool is_proved = prove(not_negative, detours);
  notes_.steps_left += kept;
  return is_proved;
}

bool Inequalities::prove_given(const Poly& assumed, const Poly& not_negative) {
  Inequalities inner(t_, notes_, known_);
  inner.known_.add(assumed);
  return inner.prove_briefly(not_negative, 1);
}

bool Inequalities::search(const Poly& goal, int detours) {
  if (known_.least(goal) >= 0) {
    known_.justify_least(goal);
    return true;
  }
  if (goal.is_constant() || notes_.steps_left <= 0 || open_.size() >= kMaxDepth) return false;
  if (const auto tried = failed_.find(goal); tried != failed_.end() && tried->second >= detours) return false;
  if (!open_.insert(goal).second) return false;
  const bool is_proved = take_a_step(goal, detours);
  open_.erase(goal);
  if (!is_proved && (notes_.steps_left > 0 || open_.empty())) failed_[goal] = detours;
  return is_proved;
}

bool Inequalities::take_a_step(const Poly& goal, int detours) {
  const Monomial pivot = pivot_of(goal);
  int left = detours;
  for (const Step& step : Steps(*this, goal, pivot).best_first()) {
    if (left < 0) break;
    const bool follows = notes_.attempt([&] {
      if (step.is_by_range) known_.justify_least(step.fact);
      notes_.product(Lemma::Rule::NotNegative, step.factor, step.fact);
      if (!search(step.factor, left)) return false;
      used_.push_back(step.fact);
      const bool is_proved = search(step.rest, left);
      used_.pop_back();
      return is_proved;
    });
    if (follows) return true;
    left = detours - 1;
  }
  // The cases of an atom in the pivot are no detour.
  const auto is_open = [&](Term atom) { return has_cases(t_[atom]) && !decided_.contains(atom); };
  if (const auto atom = std::ranges::find_if(pivot, is_open); atom != pivot.end())
    return by_cases(goal, *atom, detours);
  const std::vector<Term> atoms = goal.atoms();
  const auto atom = std::find_if(atoms.rbegin(), atoms.rend(), is_open);
  return left >= 0 && atom != atoms.rend() && by_cases(goal, *atom, left);
}

bool Inequalities::by_cases(const Poly& goal, Term atom, int detours) {
  constexpr int kStepsOfACase = 10;
  const Node& node = t_[atom];
  const Term first = node.args[node.args.size() - 2];
  const Term second = node.args.back();
  const Term picks_first = node.kind == Kind::Min ? t_.le(first, second) : node.args[0];
  const Poly factor = goal.cofactor({atom});
  const auto holds_where = [&](Term condition, Term value) {
    notes_.steps_left -= kStepsOfACase;
    const Poly difference = Poly(Monomial{atom}) - Poly(t_, value);
    Inequalities inner(t_, notes_, known_);
    inner.open_ = open_;
    inner.decided_ = decided_;
    inner.decided_.insert(atom);
    inner.known_.add(condition);
    inner.known_.add_zero(difference);
    inner.known_.propagate();
    notes_.product(Lemma::Rule::Zero, factor, difference);
    return inner.search(goal - factor * difference, detours);
  };
  return notes_.attempt(
      [&] { return holds_where(picks_first, first) && holds_where(t_.negation(picks_first), second); });
}

// Indices go before sizes, and the outermost first. The constant is the last.
Monomial Inequalities::pivot_of(const Poly& goal) const {
  Monomial pivot;
  const auto rank = [&](const Monomial& monomial) {
    return std::pair{varies(t_, monomial), monomial.size()};
  };
  for (const auto& [monomial, coefficient] : goal) {
    if (known_.least(monomial, coefficient) < 0 && rank(monomial) >= rank(pivot)) pivot = monomial;
  }
  return pivot;
}

std::vector<Poly> Inequalities::upper_bounds(const Poly& poly) {
  constexpr size_t kMaxBounds = 16;
  std::vector<Poly> bounds{poly};
  for (size_t i = 0; i < bounds.size() && bounds.size() < kMaxBounds; i++) {
    const Poly bound = bounds[i];
    const Monomial pivot = pivot_of(-bound);
    for (const Poly& fact : known_.facts()) {
      const Wide own = fact.coefficient(pivot);
      if (pivot.empty() || own >= 0 || bound.coefficient(pivot) % own != 0 || fact.constant() > kHuge)
        continue;
      const Poly next = bound - fact * (bound.coefficient(pivot) / own);
      if (!varies(t_, pivot) && pivot.size() > 1) continue;  // A product of sizes is as good as a bound gets.
      if (bound.coefficient(pivot) > 0 && std::ranges::count(bounds, next) == 0) bounds.push_back(next);
    }
  }
  return bounds;
}

}  // namespace safecuda::checker::algebra
