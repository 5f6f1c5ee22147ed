#include "checker/algebra/poly.h"

#include <set>

namespace safecuda::checker::algebra {

bool divides(const Monomial& divisor, const Monomial& monomial) {
  return std::includes(monomial.begin(), monomial.end(), divisor.begin(), divisor.end());
}

Monomial without(const Monomial& monomial, const Monomial& divisor) {
  Monomial rest;
  std::set_difference(monomial.begin(), monomial.end(), divisor.begin(), divisor.end(),
                      std::back_inserter(rest));
  return rest;
}

Wide saturating_sum(Wide a, Wide b) { return std::clamp(a + b, -kUnbounded, kUnbounded); }

Wide saturating_product(Wide a, Wide b) {
  Wide product = 0;
  if (__builtin_mul_overflow(a, b, &product)) return (a < 0) == (b < 0) ? kUnbounded : -kUnbounded;
  return std::clamp(product, -kUnbounded, kUnbounded);
}

Poly::Poly(const Terms& terms, Term term) {
  const Polynomial polynomial = terms.polynomial(term);
  add({}, polynomial.constant);
  for (const auto& [part, coefficient] : polynomial.parts) add(terms.factors(part), coefficient);
}

Term Poly::term(Terms& terms) const {
  Polynomial sum;
  for (const auto& [monomial, coefficient] : parts_)
    sum.parts.emplace_back(terms.product(monomial), coefficient);
  return terms.sum(sum);
}

Wide Poly::coefficient(const Monomial& monomial) const {
  const auto found = parts_.find(monomial);
  return found == parts_.end() ? 0 : found->second;
}

bool Poly::is_saturated() const {
  return std::ranges::any_of(parts_,
                             [](const auto& part) { return magnitude(part.second) >= kUnbounded / 4; });
}

bool Poly::is_shift_of(const Poly& other) const {
  return std::equal(parts_.upper_bound({}), end(), other.parts_.upper_bound({}), other.end());
}

std::vector<Term> Poly::atoms() const {
  std::set<Term> atoms;
  for (const auto& part : parts_) atoms.insert(part.first.begin(), part.first.end());
  return {atoms.begin(), atoms.end()};
}

Poly Poly::cofactor(const Monomial& divisor) const {
  Poly result;
  for (const auto& [monomial, coefficient] : parts_) {
    if (divides(divisor, monomial)) result.add(without(monomial, divisor), coefficient);
  }
  return result;
}

Wide Poly::content() const {
  Wide common = 0;
  for (const auto& [monomial, coefficient] : parts_) {
    if (!monomial.empty()) common = gcd(common, coefficient);
  }
  return common;
}

Poly Poly::floor_divided(Wide positive) const {
  Poly result;
  for (const auto& [monomial, coefficient] : parts_) result.add(monomial, floor_div(coefficient, positive));
  return result;
}

void Poly::add(const Monomial& monomial, Wide coefficient) {
  if (coefficient == 0) return;
  const auto part = parts_.try_emplace(monomial, 0).first;
  part->second = saturating_sum(part->second, coefficient);
  if (part->second == 0) parts_.erase(part);
}

Poly operator+(Poly a, const Poly& b) {
  for (const auto& [monomial, coefficient] : b) a.add(monomial, coefficient);
  return a;
}

Poly operator-(Poly a, const Poly& b) {
  for (const auto& [monomial, coefficient] : b) a.add(monomial, -coefficient);
  return a;
}

Poly operator*(const Poly& a, const Poly& b) {
  Poly product;
  for (const auto& [x, p] : a) {
    for (const auto& [y, q] : b) {
      Monomial both(x.size() + y.size());
      std::merge(x.begin(), x.end(), y.begin(), y.end(), both.begin());
      product.add(both, saturating_product(p, q));
    }
  }
  return product;
}

std::vector<Digits> long_divisions(const Poly& number, const Poly& radix) {
  constexpr int kMaxRounds = 8;  // Each lowers a power of the leading monomial.
  size_t degree = 0;
  for (const auto& part : radix) degree = std::max(degree, part.first.size());
  std::vector<Digits> results;
  for (const auto& [lead, scale] : radix) {
    if (lead.size() < degree) continue;
    Digits digits{0, number};
    for (int round = 0; round < kMaxRounds; round++) {
      Poly more;
      for (const auto& [monomial, coefficient] : digits.low.cofactor(lead)) {
        if (coefficient % scale == 0) more.add(monomial, coefficient / scale);
      }
      if (more == 0) break;
      digits = {digits.high + more, digits.low - more * radix};
    }
    if (std::ranges::count(results, digits.high, &Digits::high) == 0) results.push_back(std::move(digits));
  }
  return results;
}

bool varies(const Terms& terms, Term term) {
  return terms.has(term, kThread | kBlock | kIteration | kExit | kData | kPlaceholder);
}

bool varies(const Terms& terms, const Monomial& monomial) {
  return std::ranges::any_of(monomial, [&](Term atom) { return varies(terms, atom); });
}

bool varies(const Terms& terms, const Poly& poly) {
  return std::ranges::any_of(poly, [&](const auto& part) { return varies(terms, part.first); });
}

}  // namespace safecuda::checker::algebra
