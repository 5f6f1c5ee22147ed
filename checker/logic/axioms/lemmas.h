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

}  // namespace safecuda::checker
