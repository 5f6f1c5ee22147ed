#include "checker/algebra/equations.h"

#include <utility>

namespace safecuda::checker::algebra {
namespace {

constexpr int kMaxPasses = 5;
constexpr size_t kMaxParts = 200;

ptrdiff_t degree_of(const Poly& poly) {
  ptrdiff_t degree = 0;
  for (const auto& part : poly) degree = std::max(degree, std::ssize(part.first));
  return degree;
}

// Whether the polynomial holds the atom just once, with a coefficient of 1 or -1.
bool stands_alone(const Poly& poly, Term atom) {
  const Poly factor = poly.cofactor({atom});
  return factor == 1 || factor == -1;
}

}  // namespace

void Equations::follow_all(const std::vector<Poly>& zeros) {
  // Digits of a constant radix go first. They are the finer ones where a number is divided in both ways.
  std::ranges::stable_partition(divisions_, [](const Division& one) { return one.divisor.is_constant(); });
  for (const Division& division : divisions_) write_in_digits(division);
  waiting_.insert(waiting_.end(), zeros.begin(), zeros.end());
  // Most radices are wrong, and a search with detours is slow to say so.
  for (; detours_ <= 1; detours_++) {
    tried_.clear();
    follow_waiting();
    std::erase_if(waiting_, [&](const Poly& zero) { return definitions_.contains(zero); });
    for (const Poly& zero : waiting_) {
      if (is_refuted_ || degree_of(zero) <= 1) continue;
      is_refuted_ =
          inequalities_.prove_briefly(zero - 1, detours_) || inequalities_.prove_briefly(-zero - 1, detours_);
    }
    if (waiting_.empty()) return;
  }
}

void Equations::follow_waiting() {
  for (int pass = 0; pass < kMaxPasses && !is_refuted_; pass++) {
    const size_t before = solved_.size() + tried_.size();
    for (const Poly& zero : std::exchange(waiting_, {})) follow(zero);
    compare_dividends();
    if (solved_.size() + tried_.size() == before) break;
  }
}

// A second division of one number only waits, and is split once both sides are in digits.
void Equations::write_in_digits(const Division& division) {
  const Poly dividend = substituted(division.dividend, solved_);
  const Poly zero = substituted(division.equation(), solved_);
  for (const Term atom : (dividend.size() == 1 ? dividend : division.dividend).atoms()) {
    if (!varies(t_, atom) || !stands_alone(zero, atom) || !stands_alone(dividend, atom)) continue;
    solved_[atom] = Poly(Monomial{atom}) - zero * zero.cofactor({atom});
    return;
  }
  waiting_.push_back(division.equation());
  definitions_.insert(division.equation());
}

// The facts speak of the atoms as they stand, so those are tried first.
void Equations::follow(const Poly& zero) {
  if (is_refuted_ || notes_.steps_left <= 0 || split(zero)) return;
  if (const Poly exact = substituted(zero, unwrapped_); exact != zero) return follow(exact);
  const Poly in_digits = substituted(zero, solved_);
  if (in_digits == 0 || split(in_digits) || solve(in_digits) || (detours_ == 0 && split_squares(zero)))
    return;
  // With no division to undo, what is linear can be left to the solver.
  if (degree_of(zero) > 1 || !divisions_.empty()) waiting_.push_back(zero);
}

bool Equations::split(const Poly& zero) {
  if (zero == 0 || !tried_.insert(zero).second) return false;
  if (zero.is_constant() || zero.constant() % zero.content() != 0) return is_refuted_ = true;
  const Poly reduced = zero.floor_divided(zero.content());
  for (const Poly& radix : radices_of(reduced)) {
    for (const Digits& digits : long_divisions(reduced, radix)) {
      if (split(radix, digits)) return true;
    }
  }
  return false;
}

bool Equations::split(const Poly& radix, const Digits& digits) {
  const auto& [high, low] = digits;
  // An index with a stride of a higher degree than the radix is rarely part of a digit.
  const auto is_large = [&](const auto& part) {
    return varies(t_, part.first) &&
           std::ranges::count_if(part.first, [&](Term atom) { return !varies(t_, atom); }) > degree_of(radix);
  };
  const int detours = radix.is_constant() ? 0 : detours_;
  if (!varies(t_, high) || (detours == 0 && std::ranges::any_of(low, is_large))) return false;
  const auto is_digit = [&] {
    return inequalities_.prove_briefly(radix - 1 - low, detours) &&
           inequalities_.prove_briefly(radix - 1 + low, detours);
  };
  if (!notes_.attempt(is_digit)) return false;
  notes_.lemmas.push_back({Lemma::Rule::Order, high, 0});
  notes_.product(Lemma::Rule::NotNegative, radix, high - 1);
  notes_.product(Lemma::Rule::NotNegative, radix, -high - 1);
  notes_.product(Lemma::Rule::Zero, radix, high);
  follow(low);
  follow(high);
  return true;
}

// The rows of a packed triangle grow: `i * i - k * k` is `(i + k) * (i - k)`, and what is a digit under the
// radix `i + k` depends on which row is the later. Two threads' guards on their rows differ by `i - k`.
bool Equations::split_squares(Poly zero) {
  for (const Term atom : zero.atoms()) {
    const Node& node = t_[atom];
    if (node.kind != Kind::Div || !t_.has(atom, kNonlinear) || !zero.cofactor({atom}).is_constant()) continue;
    const Wide common = gcd(zero.coefficient({atom}), node.value);
    const Poly multiple = Poly(t_, node.args[0]) - Poly(t_, t_.mod(node.args[0], node.value));
    zero = zero * (node.value / common) +
           (multiple - Poly(Monomial{atom}, node.value)) * (zero.coefficient({atom}) / common);
  }
  const auto is_square = [&](const auto& part) {
    return part.first.size() == 2 && part.first[0] == part.first[1] && varies(t_, part.first);
  };
  if (std::ranges::none_of(zero, is_square)) return false;
  const std::vector<Poly>& facts = inequalities_.known().facts();
  for (auto mine = facts.begin(); mine != facts.end(); ++mine) {
    for (auto theirs = facts.begin(); theirs != mine; ++theirs) {
      const Poly high = *mine - *theirs;
      if (degree_of(high) != 1 ||
          !std::ranges::all_of(high, [&](const auto& part) { return varies(t_, part.first); }))
        continue;
      for (const auto& [factor, low] : long_divisions(zero, high)) {
        const Poly sign = inequalities_.known().least(factor) >= 0 ? 1 : -1;
        const auto is_past = [&](const Poly& side) {
          notes_.product(Lemma::Rule::NotNegative, sign * factor, side * high - 1);
          return inequalities_.prove_given(side * high - 1, sign * (factor + side * low) - 1);
        };
        if (degree_of(low) > 1 || inequalities_.known().least(sign * factor) < 0 ||
            !notes_.attempt([&] { return is_past(1) && is_past(-1); }))
          continue;
        notes_.lemmas.push_back({Lemma::Rule::Order, high, 0});
        notes_.product(Lemma::Rule::Zero, factor, high);
        return true;
      }
    }
  }
  return false;
}

// The strides of the indices, the least first. Two of them may share a factor that is not one itself.
std::vector<Poly> Equations::radices_of(const Poly& zero) const {
  std::vector<Poly> radices;
  const auto add = [&](const Poly& radix) {
    if (radix != 1 && std::ranges::count(radices, radix) == 0) radices.push_back(radix);
  };
  std::vector<Poly> strides;
  for (const Term atom : zero.atoms()) {
    const Poly stride = zero.cofactor({atom});
    // A stride may come from data, but it is no difference between two threads.
    if (!varies(t_, atom) || (varies(t_, stride) && stride.size() > 1)) continue;
    strides.push_back(stride.begin()->second < 0 ? -stride : stride);
    if (std::ranges::any_of(strides.back(), [](const auto& part) { return part.second < 0; }))
      strides.push_back(-strides.back());
  }
  std::ranges::stable_sort(strides, {},
                           [](const Poly& stride) { return std::pair{degree_of(stride), stride.size()}; });
  for (const Poly& stride : strides) add(stride);
  for (const Poly& stride : strides) {
    if (stride.size() > 1) continue;
    add(Poly(stride.begin()->first));
    for (const Term atom : stride.begin()->first) add(Poly(Monomial{atom}));
  }
  return radices;
}

// For an index that the others add up to, as a number is the sum of its digits' worth.
bool Equations::solve(const Poly& zero) {
  const std::vector<Term> atoms = zero.atoms();
  for (auto atom = atoms.rbegin(); atom != atoms.rend(); ++atom) {
    if (!varies(t_, *atom) || !stands_alone(zero, *atom)) continue;
    const Poly value = Poly(Monomial{*atom}) - zero * zero.cofactor({*atom});
    const bool is_a_sum = std::ranges::none_of(
        value, [&](const auto& part) { return part.second < 0 && varies(t_, part.first); });
    // Its bounds are lost by this, so it comes last.
    const bool is_last_digit =
        detours_ > 0 && degree_of(zero) == 1 &&
        std::ranges::count(divisions_, Poly(Monomial{*atom}), &Division::remainder) > 0;
    if (!is_a_sum && !is_last_digit) continue;
    solved_[*atom] = value;
    return true;
  }
  return false;
}

void Equations::compare_dividends() {
  for (auto mine = divisions_.begin(); mine != divisions_.end(); ++mine) {
    for (auto theirs = divisions_.begin(); theirs != mine && !is_refuted_; ++theirs) {
      const Poly difference = mine->dividend - theirs->dividend;
      if (mine->divisor != theirs->divisor || difference.is_constant()) continue;
      const bool is_by_a_size = !mine->divisor.is_constant();
      // All their digits agree, or all but the last, or the last alone, as in `(i + shift) % n`.
      Poly zero;
      const auto are_near = [&] {
        const Poly gap = substituted(difference, solved_);
        zero = difference - gap;
        return gap == 0 || (is_by_a_size && degree_of(gap) == 1);
      };
      const auto end_alike = [&] {
        zero = difference - mine->divisor * (mine->quotient - theirs->quotient);
        return is_by_a_size && substituted(mine->remainder - theirs->remainder, solved_) == 0;
      };
      if ((notes_.attempt(are_near) || notes_.attempt(end_alike)) && !tried_.contains(zero)) follow(zero);
    }
  }
}

Poly Equations::substituted(Poly poly, const Values& values) {
  while (poly.size() <= kMaxParts && notes_.steps_left > 0) {
    const std::vector<Term> atoms = poly.atoms();
    const auto atom = std::ranges::find_if(atoms, [&](Term one) { return values.contains(one); });
    if (atom == atoms.end()) break;
    notes_.steps_left--;
    const Poly factor = poly.cofactor({*atom});
    const Poly zero = Poly(Monomial{*atom}) - values.at(*atom);
    notes_.product(Lemma::Rule::Zero, factor, zero);
    poly = poly - factor * zero;
  }
  return poly;
}

}  // namespace safecuda::checker::algebra
