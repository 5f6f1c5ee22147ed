// Settles the fate of what the tracer could not prove: refuted, left to run time, or an error of its own.
#pragma once

#include "checker/analysis.h"

namespace safecuda::checker {

// False, with an error, if nothing satisfies the function's conditions, so that all else would be vacuous.
bool check_admissions(const Analysis& analysis);

void check_obligations(const Analysis& analysis);

}  // namespace safecuda::checker
