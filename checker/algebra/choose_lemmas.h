// Chooses the few lemmas about products with which linear arithmetic can refute a formula.
//
// It does so by looking for the proof itself. None of that is trusted: a lemma is true whatever its terms,
// and the solver has to find the proof again.
#pragma once

#include "checker/logic/axioms/lemmas.h"

namespace safecuda::checker {

std::vector<Lemma> choose_lemmas(Terms& terms, Term formula);

}  // namespace safecuda::checker
