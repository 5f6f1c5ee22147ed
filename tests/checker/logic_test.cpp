// Holds the normal forms, the lemmas and the solver's encodings to plain arithmetic, on random formulas.
#include <gtest/gtest.h>

#include <array>
#include <random>

#include "checker/algebra/choose_lemmas.h"
#include "checker/logic/axioms/lemmas.h"
#include "checker/logic/rewrite.h"
#include "checker/smt/prover.h"

namespace safecuda::checker {
namespace {

// A term, and the value that it must have at the sample point.
struct Sample {
  Term term;
  Wide value = 0;
};

class RandomFormulas {
 public:
  explicit RandomFormulas(unsigned seed) : random_(seed) {
    const std::array<Interval, 5> ranges{{{0, 255}, {0, 31}, {-40, 40}, {0, 5}, {-300, 70000}}};
    for (const Interval range : ranges) {
      const Wide value = pick(3) == 0 ? (pick(2) == 0 ? range.low : range.high)
                                      : range.low + pick(range.high - range.low + 1);
      symbols.push_back({terms.symbol({Role::Parameter, range}), value});
      point[symbols.back().term] = value;
    }
  }

  Sample integer(int depth) {
    if (depth == 0) return pick(3) == 0 ? constant() : symbols[static_cast<size_t>(pick(5))];
    const Sample a = integer(depth - 1);
    const Sample b = pick(3) == 0 ? constant() : integer(static_cast<int>(pick(depth)));
    const Wide divisor = pick(2) == 0 ? Wide{1} << pick(7) : 1 + pick(50);
    switch (pick(14)) {
      case 0: return {terms.add(a.term, b.term), a.value + b.value};
      case 1: return {terms.sub(a.term, b.term), a.value - b.value};
      case 2:
        return terms.range(a.term).largest() > 1 << 20 ? a
                                                       : Sample{terms.mul(a.term, b.term), a.value * b.value};
      case 3: return {terms.div(a.term, divisor), floor_div(a.value, divisor)};
      case 4: return {terms.mod(a.term, divisor), floor_mod(a.value, divisor)};
      case 5: return {terms.quotient(a.term, b.term), b.value == 0 ? 0 : a.value / b.value};
      case 6: return {terms.remainder(a.term, b.term), b.value == 0 ? 0 : a.value % b.value};
      case 7:
        return pick(2) == 0
                   ? Sample{terms.wrap(Kind::Wrap, a.term, ir::Type::U8), static_cast<uint8_t>(a.value)}
                   : Sample{terms.wrap(Kind::Overflow, a.term, ir::Type::I16), static_cast<int16_t>(a.value)};
      case 8: return {terms.max(a.term, b.term), std::max(a.value, b.value)};
      case 9: return {terms.bitwise(Kind::BitAnd, a.term, b.term), a.value & b.value};
      case 10: return {terms.bitwise(Kind::BitOr, a.term, b.term), a.value | b.value};
      case 11: return {terms.bitwise(Kind::BitXor, a.term, b.term), a.value ^ b.value};
      case 12: {
        const Sample test = condition(depth - 1);
        return {terms.choice(test.term, a.term, b.term), test.value != 0 ? a.value : b.value};
      }
      default: return table(pick(2) == 0 ? symbols[3] : a);
    }
  }

  Sample condition(int depth) {
    const Sample a = integer(depth);
    const Sample b = integer(depth / 2);
    if (depth > 0 && pick(2) == 0) {
      const Sample p = condition(depth - 1);
      const Sample q = condition(depth - 1);
      return pick(2) == 0 ? Sample{terms.all({p.term, terms.negation(q.term)}), p.value != 0 && q.value == 0}
                          : Sample{terms.any({p.term, q.term}), p.value != 0 || q.value != 0};
    }
    return pick(3) == 0 ? Sample{terms.eq(a.term, b.term), a.value == b.value}
                        : Sample{terms.lt(a.term, b.term), a.value < b.value};
  }

  Term at_point() {
    std::vector<Term> equations;
    equations.reserve(symbols.size());
    for (const Sample& symbol : symbols)
      equations.push_back(terms.eq(symbol.term, terms.constant(symbol.value)));
    return terms.all(equations);
  }

  Terms terms;
  std::vector<Sample> symbols;
  std::unordered_map<Term, Wide> point;

 private:
  Wide pick(Wide count) { return static_cast<Wide>(random_()) % count; }

  Sample constant() {
    const Wide value = pick(2) == 0 ? (Wide{1} << pick(9)) - pick(2) : pick(41) - 20;
    return {terms.constant(value), value};
  }

  Sample table(Sample index) {
    std::vector<Term> entries;
    Wide value = 0;
    for (Wide i = 0; i < 4; i++) {
      const Sample entry = constant();
      entries.push_back(entry.term);
      if (i == std::clamp<Wide>(index.value, 0, 3)) value = entry.value;
    }
    return {terms.table(index.term, entries), value};
  }

  std::mt19937 random_;
};

TEST(Terms, KeepTheirValueAndLieInTheirRange) {
  for (unsigned seed = 0; seed < 30000; seed++) {
    RandomFormulas random(seed);
    const Sample sample = random.integer(1 + static_cast<int>(seed % 4));
    const Sample test = random.condition(2);
    Model model(random.terms, random.point);
    ASSERT_TRUE(model.value(sample.term) == sample.value) << "seed " << seed;
    ASSERT_TRUE((Interval{sample.value, sample.value}.within(random.terms.range(sample.term))))
        << "seed " << seed;
    ASSERT_EQ(model.holds(test.term), test.value != 0) << "seed " << seed;
  }
}

TEST(Lemmas, HoldEverywhere) {
  for (unsigned seed = 0; seed < 3000; seed++) {
    RandomFormulas random(seed);
    const Term lemmas = lemmas_for(random.terms, random.condition(2).term, Breadth::Joint);
    ASSERT_TRUE(Model(random.terms, random.point).holds(lemmas)) << "seed " << seed;
  }
}

TEST(Lemmas, ThatAreNamedHoldOfAnyTerms) {
  using enum Lemma::Rule;
  for (unsigned seed = 0; seed < 5000; seed++) {
    RandomFormulas random(seed);
    Terms& terms = random.terms;
    // Each is moved to a small value, where a rule that is off by one is false.
    const auto near_zero = [&](Wide wanted) {
      const Sample sample = random.integer(static_cast<int>(seed % 3));
      return terms.add(sample.term, wanted - sample.value);
    };
    const Term a = near_zero(static_cast<Wide>(seed % 11) - 3);
    const Term b = near_zero(static_cast<Wide>(seed % 7) - 3);
    const std::vector<Lemma> lemmas{{NotNegative, a, b}, {Zero, a, b}, {Order, a, b}, {Division, a, b}};
    ASSERT_TRUE(Model(terms, random.point).holds(statement_of(terms, lemmas))) << "seed " << seed;
  }
}

TEST(Lemmas, AreChosenForAnyFormula) {
  size_t chosen = 0;
  for (unsigned seed = 0; seed < 1000; seed++) {
    RandomFormulas random(seed);
    Terms& terms = random.terms;
    const Term first = random.condition(2).term;
    const std::vector<Lemma> lemmas = choose_lemmas(terms, terms.all({first, random.condition(3).term}));
    chosen += lemmas.size();
    ASSERT_TRUE(Model(terms, random.point).holds(statement_of(terms, lemmas))) << "seed " << seed;
  }
  EXPECT_GT(chosen, 50U);
}

TEST(Solver, NeverRefutesWhatHoldsAtAPoint) {
  Solver solver;
  for (unsigned seed = 0; seed < 300; seed++) {
    RandomFormulas random(seed);
    Terms& terms = random.terms;
    const Sample sample = random.integer(3);
    const Term right = terms.eq(sample.term, terms.constant(sample.value));
    for (const Theory theory : {Theory::Linear, Theory::Nonlinear, Theory::BitVectors}) {
      ASSERT_NE(solver.solve(terms, terms.all({random.at_point(), right}), theory, 1'000'000).verdict,
                Verdict::Impossible)
          << "seed " << seed;
    }
    const Term wrong = terms.all({random.at_point(), terms.negation(right)});
    ASSERT_EQ(solver.solve(terms, wrong, Theory::BitVectors, 1'000'000).verdict, Verdict::Impossible)
        << "seed " << seed;
  }
}

// With no other lemmas, and no arithmetic but linear.
TEST(Lemmas, ThatAreChosenRecoverCoordinatesOfAnyRank) {
  Solver solver;
  for (int rank = 2; rank <= 6; rank++) {
    Terms t;
    std::vector<Term> digits;
    std::vector<Term> same;
    std::array<Term, 2> flat{t.constant(0), t.constant(0)};
    Term size = t.constant(1);
    for (int axis = 0; axis < rank; axis++) {
      const Term extent = t.add(t.symbol({Role::Parameter, {0, Wide{1} << 31}}), axis % 3);
      std::array<Term, 2> coordinates;
      for (size_t thread = 0; thread < 2; thread++) {
        coordinates.at(thread) = t.symbol({Role::Iteration, {0, Wide{1} << 31}});
        digits.push_back(t.lt(coordinates.at(thread), extent));
        flat.at(thread) = t.add(t.mul(flat.at(thread), extent), coordinates.at(thread));
      }
      same.push_back(t.eq(coordinates[0], coordinates[1]));
      size = t.mul(size, extent);
    }
    const auto verdict = [&](Term fault) {
      const Term formula = t.all({fault, t.all(digits)});
      const Term helped = t.all({formula, statement_of(t, choose_lemmas(t, formula))});
      return solver.solve(t, helped, Theory::Linear, 100'000).verdict;
    };
    EXPECT_EQ(verdict(t.all({t.eq(flat[0], flat[1]), t.negation(t.all(same))})), Verdict::Impossible) << rank;
    EXPECT_EQ(verdict(t.le(size, flat[0])), Verdict::Impossible) << rank;
    EXPECT_NE(verdict(t.le(size, t.add(flat[0], 1))), Verdict::Impossible) << rank;
  }
}

TEST(Prover, ShowsThatRowsOfAFlatArrayAreApart) {
  Terms t;
  Solver solver;
  Prover prover(t, solver);
  const auto symbol = [&] { return t.symbol({Role::Parameter, {0, Wide{1} << 31}}); };
  const Term width = symbol();
  const Term row = symbol();
  const Term other_row = symbol();
  const Term column = symbol();
  const Term other_column = symbol();
  const Term meet =
      t.all({t.eq(t.add(t.mul(row, width), column), t.add(t.mul(other_row, width), other_column)),
             t.negation(t.eq(row, other_row)), t.lt(column, width)});
  EXPECT_EQ(prover.decide(meet, {t.lt(other_column, width)}, Effort::Quick), Verdict::Impossible);
  EXPECT_EQ(prover.decide(meet, {t.le(other_column, width)}, Effort::Full), Verdict::Possible);
}

}  // namespace
}  // namespace safecuda::checker
