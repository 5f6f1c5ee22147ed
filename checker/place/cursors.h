// Guesses where a cursor stands that moves to the end of its row in each iteration, as stream-K's does.
#pragma once

#include "checker/trace/loop_summary.h"

namespace safecuda::checker {

// Invariants of an integer variable, over its placeholder and the probe's iteration.
std::vector<Term> guess_rows(Terms& t, const Probe& probe, const Carried& variable);

}  // namespace safecuda::checker
