// Holds the normal forms, the lemmas and the solver's encodings to plain arithmetic, on random formulas.
#include <gtest/gtest.h>

#include <array>
#include <random>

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
