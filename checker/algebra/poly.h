// Polynomials as plain values, so that a search can try thousands and leave no term behind.
#pragma once

#include <map>

#include "checker/logic/terms.h"

namespace safecuda::checker::algebra {

// Its atoms in order of id, each as often as its power. The empty one is 1.
using Monomial = std::vector<Term>;

bool divides(const Monomial& divisor, const Monomial& monomial);
Monomial without(const Monomial& monomial, const Monomial& divisor);

// These stop at kUnbounded. A wrong number can cost a proof here, and cannot make one.
Wide saturating_sum(Wide a, Wide b);
Wide saturating_product(Wide a, Wide b);

class Poly {
 public:
  Poly(Wide constant = 0) { add({}, constant); }  // NOLINT(google-explicit-constructor): a number is one.
  explicit Poly(const Monomial& monomial, Wide coefficient = 1) { add(monomial, coefficient); }
  Poly(const Terms& terms, Term term);

  Term term(Terms& terms) const;
  auto begin() const { return parts_.begin(); }
  auto end() const { return parts_.end(); }
  size_t size() const { return parts_.size(); }
  Wide coefficient(const Monomial& monomial) const;
  Wide constant() const { return coefficient({}); }
  bool is_constant() const { return size() == (constant() == 0 ? 0U : 1U); }
  bool is_saturated() const;
  bool is_shift_of(const Poly& other) const;  // They differ by a constant at most.
  std::vector<Term> atoms() const;

  // The c of `c * divisor + rest`, where the divisor divides no monomial of the rest.
  Poly cofactor(const Monomial& divisor) const;
  // The greatest common divisor of the coefficients, the constant aside.
  Wide content() const;
  Poly floor_divided(Wide positive) const;  // Each coefficient by itself.

  void add(const Monomial& monomial, Wide coefficient);
  friend Poly operator+(Poly a, const Poly& b);
  friend Poly operator-(Poly a, const Poly& b);
  friend Poly operator*(const Poly& a, const Poly& b);
  Poly operator-() const { return Poly() - *this; }
  bool operator==(const Poly& other) const = default;
  bool operator<(const Poly& other) const { return parts_ < other.parts_; }

 private:
  std::map<Monomial, Wide> parts_;  // No coefficient is 0.
};

// A number as radix * high + low.
struct Digits {
  Poly high;
  Poly low;
};

// The results of long division. There is one for each monomial that can lead the radix: by `a + b`, the
// number `a + i` is 1 and `i - b`, or else 0 and `a + i`.
std::vector<Digits> long_divisions(const Poly& number, const Poly& radix);

// Whether it is more like an index than a size: it may differ between threads or iterations.
bool varies(const Terms& terms, Term term);
bool varies(const Terms& terms, const Monomial& monomial);
bool varies(const Terms& terms, const Poly& poly);

}  // namespace safecuda::checker::algebra
