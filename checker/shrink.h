// Makes a model small, so that an error says n = 257 and not n = 1073741889.
#pragma once

#include "checker/prover.h"

namespace safecuda::checker {

// Gives a model of the same formula. With `iterations_first`, it prefers early iterations to small
// parameters.
Model shrink(Terms& terms, Prover& prover, Term formula, Model model, bool iterations_first);

}  // namespace safecuda::checker
