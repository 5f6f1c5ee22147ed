// Says so where a racing index comes from an `atomic_add` whose results are not known to differ.
#pragma once

#include "checker/prove/analysis.h"

namespace safecuda::checker {

void note_unproved_ticket(const Analysis& analysis, const Access& access, Diagnostic& diagnostic);

}  // namespace safecuda::checker
