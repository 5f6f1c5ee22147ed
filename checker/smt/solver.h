// Z3, behind one question: can this formula hold?
#pragma once

#include <memory>
#include <unordered_map>

#include "base/options.h"
#include "checker/logic/terms.h"

namespace safecuda::checker {

enum class Verdict : uint8_t { Impossible, Possible, Unknown };

enum class Theory : uint8_t {
  Linear,      // Products, divisions by a variable and bitwise operations are unknown functions.
  Nonlinear,   // Only bitwise operations are.
  BitVectors,  // Nothing is, and each term is as wide as its range.
};

struct Solution {
  Verdict verdict = Verdict::Unknown;
  std::unordered_map<Term, Wide> values{};  // Of the applications of leaves, where it is Possible.
};

class Solver {
 public:
  explicit Solver(QuerySink on_query = {});
  ~Solver();
  Solver(const Solver&) = delete;
  Solver& operator=(const Solver&) = delete;

  // `effort` counts the solver's own steps, so the answer never depends on the clock.
  Solution solve(const Terms& terms, Term formula, Theory theory, unsigned effort);

  uint64_t effort_spent() const { return effort_spent_; }

 private:
  struct State;
  std::unique_ptr<State> state_;  // Made on first use, since many kernels never need it.
  QuerySink on_query_;
  uint64_t effort_spent_ = 0;
};

}  // namespace safecuda::checker
