// True statements about products, quotients and bits, for a solver that treats them as unknown functions.
#pragma once

#include "checker/logic/terms.h"

namespace safecuda::checker {

enum class Breadth : uint8_t {
  Local,  // About each comparison by itself, which is enough for most flat indices and strides.
  Joint,  // Also about how different products and comparisons bear on each other.
};

// The conjunction of those that bear on the formula.
Term lemmas_for(Terms& terms, Term formula, Breadth breadth);

// One that is named outright. It is true of any two integers, so a search that is not trusted may choose
// them.
struct Lemma {
  enum class Rule : uint8_t {
    NotNegative,  // If neither is negative, nor is a * b.
    Zero,         // If b is 0, so is a * b.
    Order,     // One is less than the other, or they are equal. The solver is slow to try these cases itself.
    Division,  // What a / b and a % b are, if a is not negative and b is positive.
  };
  Rule rule;
  Term a;
  Term b;
};

Term statement_of(Terms& terms, std::span<const Lemma> lemmas);

}  // namespace safecuda::checker
