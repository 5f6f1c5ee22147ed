#include "checker/prove/races/agreement.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

namespace safecuda::checker {
namespace {

constexpr Traits kVarying = kThread | kBlock | kIteration;
constexpr int kMaxRounds = 12;

// A quotient or a remainder.
struct Division {
  Term dividend;
  Term divisor;
  bool is_remainder = false;
  bool floors = false;
};

// The terms that have one value in both threads. Every rule holds wherever both accesses are made.
class Agreement {
 public:
  Agreement(const Analysis& analysis, const Access& first, const Access& second, Apart apart)
      : a_(analysis), t_(analysis.terms), accesses_{&first, &second}, apart_(apart) {}

  std::vector<Term> consequences() {
    const auto& [first, second] = accesses_;
    for (size_t i = 0; i < first->coordinates.size(); i++)
      equate(unwrapped(first->coordinates[i], *first), unwrapped(second->coordinates[i], *second));
    for (size_t before = 0, round = 0; before < agreed_.size() && round < kMaxRounds; round++) {
      before = agreed_.size();
      for (const Term term : std::set(agreed_)) derive_from(term);
    }
    for (const Term term : agreed_) equations_.push_back(t_.eq(term, theirs(term)));
    return equations_;
  }

 private:
  Term theirs(Term term) { return a_.threads.second(term, apart_); }

  // It rarely matters which thread or element it is, and the solver does better without those conditions.
  bool holds_at(Term claim, const Access& access) {
    const auto follows = [&](Term condition) {
      return a_.prover.rules_out(t_.all({condition, t_.negation(claim)}), a_.trace.facts_at(access.at.facts),
                                 Effort::Full);
    };
    std::vector<Term> common = t_.conjuncts(access.at.condition);
    std::erase_if(common, [&](Term conjunct) { return t_.has(conjunct, kThread); });
    return follows(t_.all(common)) || follows(access.at.condition);
  }
  bool holds(Term claim) {
    return std::ranges::all_of(accesses_, [&](const Access* access) { return holds_at(claim, *access); });
  }
  bool is_positive(Term term) { return holds(t_.lt(t_.constant(0), term)); }

  // The tracer tries only briefly to show that a result fits.
  Term unwrapped(Term coordinate, const Access& access) {
    Rewriter exact(t_, kOverflow, [&](Term term, const std::vector<Term>& args) -> std::optional<Term> {
      const bool fits =
          t_[term].kind == Kind::Overflow && holds_at(t_.inside(args[0], t_.range(term)), access);
      return fits ? std::optional(args[0]) : std::nullopt;
    });
    const Term result = with_remainders(exact(coordinate));
    visit_subterms(t_, result, [&](Term term) {
      if (division_of(term)) divisions_.insert(term);
      return t_.has(term, kVarying);
    });
    return result;
  }

  // A rank within a group is `id - id / n * n`, which is one digit and not two.
  Term with_remainders(Term term) {
    for (const auto& [part, coefficient] : t_.polynomial(term).parts) {
      const Node& node = t_[part];
      if (node.kind != Kind::Div || coefficient % node.value != 0) continue;
      const Wide times = coefficient / node.value;
      const Term rest = t_.sum({0, {{term, 1}, {part, -coefficient}, {node.args[0], times}}});
      if (t_.polynomial(rest).parts.size() + 1 < t_.polynomial(term).parts.size())
        term = t_.sub(rest, t_.scale(t_.mod(node.args[0], node.value), times));
    }
    return term;
  }

  // The polynomial as radix * first + second.
  std::pair<Term, Term> digits(Term term, Wide radix) {
    Polynomial high;
    Polynomial low{t_.polynomial(term).constant, {}};
    for (const auto& [part, coefficient] : t_.polynomial(term).parts) {
      const bool is_high = coefficient % radix == 0;
      (is_high ? high : low).parts.emplace_back(part, is_high ? coefficient / radix : coefficient);
    }
    return {t_.sum(high), t_.sum(low)};
  }

  std::set<Wide, std::greater<>> radices_of(Term term) const {
    std::set<Wide, std::greater<>> radices;
    for (const auto& part : t_.polynomial(term).parts) radices.insert(magnitude(part.second));
    radices.erase(1);
    return radices;
  }

  // `mine` in the first thread is `other` in the second.
  void equate(Term mine, Term other) {
    if (mine == other) return agree(mine);
    for (const Wide radix : radices_of(mine)) {
      const auto [high, low] = digits(mine, radix);
      const auto [other_high, other_low] = digits(other, radix);
      if (!t_.range(t_.sub(low, theirs(other_low))).within({1 - radix, radix - 1})) continue;
      equate(high, other_high);
      return equate(low, other_low);
    }
    equations_.push_back(t_.eq(mine, theirs(other)));
  }

  // What is left of a polynomial without the parts that agree, with no common factor. It agrees if that does.
  Term residue(Term term) {
    Polynomial open;
    Wide common = 0;
    for (const auto& part : t_.polynomial(term).parts) {
      if (agrees(part.first)) continue;
      open.parts.push_back(part);
      common = gcd(common, part.second);
    }
    const Wide scale = !open.parts.empty() && open.parts[0].second < 0 ? -common : common;
    for (auto& part : open.parts) part.second /= scale;
    return t_.sum(open);
  }

  bool agrees(Term term) {
    if (agreed_.contains(term) || theirs(term) == term) return true;
    const Node& node = t_[term];
    if (node.kind == Kind::Sum) {
      const Term open = residue(term);
      return t_.value_of(open) || agreed_.contains(open);
    }
    const auto [known, is_new] = congruent_.try_emplace(term, false);
    if (is_new)
      known->second =
          !node.args.empty() && std::ranges::all_of(node.args, [&](Term arg) { return agrees(arg); });
    return known->second;
  }

  void agree(Term term) {
    const Term open = residue(term);
    if (t_.value_of(open) || !agreed_.insert(open).second) return;
    std::erase_if(congruent_, [](const auto& entry) { return !entry.second; });
  }

  std::optional<Division> division_of(Term term) {
    const Node& node = t_[term];
    if (node.kind == Kind::Div || node.kind == Kind::Mod)
      return Division{node.args[0], t_.constant(node.value), node.kind == Kind::Mod, true};
    if (node.kind != Kind::Quotient && node.kind != Kind::Remainder) return std::nullopt;
    return Division{node.args[0], node.args[1], node.kind == Kind::Remainder};
  }

  void derive_from(Term term) {
    const std::optional<Division> division = division_of(term);
    if (!division) {
      const Term open = residue(term);
      agree(open);
      if (t_[open].kind == Kind::Sum && !split_by_constant(open)) split_by_factor(open);
      return;
    }
    if (division->is_remainder || !agrees(division->divisor)) return;
    for (const Term other : std::set(divisions_)) {
      const Division partner = *division_of(other);
      if (partner.is_remainder && partner.divisor == division->divisor && agrees(other))
        recombine(*division, partner);
      if (!partner.is_remainder && partner.dividend == division->dividend)
        divide_in_steps(*division, partner);
    }
  }

  // Where both threads' `low` is a digit, under a radix on which they agree, they agree on both digits.
  bool split(Term high, Term low, Term radix) {
    const Interval spread = t_.range(t_.sub(low, theirs(low)));
    const auto is_digit = [&](Term digit) {
      return holds(t_.all({t_.not_negative(digit), t_.lt(digit, radix)}));
    };
    if (spread.largest() >= t_.range(radix).low && !is_digit(low) && !is_digit(t_.scale(low, -1)))
      return false;
    agree(high);
    agree(low);
    return true;
  }

  bool split_by_constant(Term sum) {
    return std::ranges::any_of(radices_of(sum), [&](Wide radix) {
      const auto [high, low] = digits(sum, radix);
      return split(high, low, t_.constant(radix));
    });
  }

  // As in `row * n + column`.
  void split_by_factor(Term sum) {
    const Polynomial polynomial = t_.polynomial(sum);
    for (const auto& [product, coefficient] : polynomial.parts) {
      if (t_[product].kind != Kind::Product || !divides_work(t_, product)) continue;
      Term radix = t_.constant(magnitude(coefficient));
      Term high = t_.constant(coefficient < 0 ? -1 : 1);
      for (const Term factor : t_.factors(product)) {
        Term& side = agrees(factor) ? radix : high;
        side = t_.mul(side, factor);
      }
      if (!t_.value_of(radix) && split(high, t_.sub(sum, t_.mul(radix, high)), radix)) return;
    }
  }

  // A number is fixed by its quotient and a remainder: its own, or that of it plus something that agrees.
  void recombine(const Division& quotient, const Division& remainder) {
    if (agrees(quotient.dividend)) return;
    const bool is_same = quotient.dividend == remainder.dividend && quotient.floors == remainder.floors;
    if (!is_same && !agrees(t_.sub(expanded(remainder.dividend), expanded(quotient.dividend)))) return;
    const auto floors = [&](const Division& division) {
      return division.floors || holds(t_.not_negative(division.dividend));
    };
    if (is_same ? holds(t_.negation(t_.zero(quotient.divisor)))
                : is_positive(quotient.divisor) && floors(quotient) && floors(remainder))
      agree(quotient.dividend);
  }

  // With a remainder written as the dividend less a multiple of the quotient.
  Term expanded(Term term) {
    const std::optional<Division> division = division_of(term);
    if (!division || !division->is_remainder || !is_positive(division->divisor)) return term;
    const auto [dividend, divisor, is_remainder, floors] = *division;
    const Term quotient = floors ? t_.div(dividend, *t_.value_of(divisor)) : t_.quotient(dividend, divisor);
    return t_.sub(dividend, t_.mul(divisor, quotient));
  }

  // a / (b * c) is a / b / c.
  void divide_in_steps(const Division& whole, const Division& part) {
    const Polynomial product = t_.polynomial(whole.divisor);
    const Polynomial factor = t_.polynomial(part.divisor);
    if (whole.floors || product.constant != 0 || product.parts.size() != 1 || whole.divisor == part.divisor)
      return;
    const Wide scale = factor.parts.empty() ? factor.constant : factor.parts[0].second;
    const std::vector<Term> used =
        factor.parts.empty() ? std::vector<Term>{} : t_.factors(factor.parts[0].first);
    std::vector<Term> others;
    std::ranges::set_difference(t_.factors(product.parts[0].first), used, std::back_inserter(others));
    const Term rest = t_.scale(t_.product(others), product.parts[0].second / scale);
    if (t_.mul(rest, part.divisor) == whole.divisor)
      agree(t_.quotient(t_.quotient(part.dividend, part.divisor), rest));
  }

  const Analysis& a_;
  Terms& t_;
  std::array<const Access*, 2> accesses_;
  Apart apart_;
  std::set<Term> agreed_;
  std::map<Term, bool> congruent_;  // Whether all of a term's arguments agree, as far as is known.
  std::set<Term> divisions_;        // In the coordinates.
  std::vector<Term> equations_;
};

}  // namespace

bool divides_work(const Terms& terms, Term term) {
  bool found = false;
  visit_subterms(terms, term, [&](Term part) {
    const Node& node = terms[part];
    const bool may_hold_one = terms.has(part, kNonlinear) && terms.has(part, kVarying);
    found |= may_hold_one && (node.kind == Kind::Quotient || node.kind == Kind::Remainder) &&
             !terms.value_of(node.args[1]);
    return may_hold_one && !found;
  });
  return found;
}

bool is_ruled_out_by_agreement(const Analysis& analysis, const Access& first, const Access& second,
                               const Question& meet) {
  Terms& t = analysis.terms;
  const auto is_hard = [&](Term term) { return divides_work(t, term); };
  std::vector<Term> parts = Agreement(analysis, first, second, meet.apart.value_or(Apart{})).consequences();
  for (const Term conjunct : t.conjuncts(analysis.prover.with_axioms(meet.fault, meet.topic)))
    parts.push_back(conjunct);
  std::vector<Term> known = meet.facts;
  std::erase_if(parts, is_hard);
  std::erase_if(known, is_hard);
  return analysis.prover.rules_out(t.all(parts), known, Effort::Quick);
}

}  // namespace safecuda::checker
