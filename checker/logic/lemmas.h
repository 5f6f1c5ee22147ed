// True statements about products, quotients and bits, for a solver that treats them as unknown functions.
#pragma once

#include "checker/logic/terms.h"

namespace safecuda::checker {

// The conjunction of those that bear on the formula.
Term lemmas_for(Terms& terms, Term formula);

}  // namespace safecuda::checker
