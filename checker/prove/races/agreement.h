// Undoes a map from work numbers to coordinates, which the solver can rarely do in one piece.
//
// If two threads touch `c[t / n * 128 + i][t % n * 128 + j]`, with i and j under 128, then they agree on
// `t / n` and `t % n`, and so on `t`. What is left to ask, whether two threads can have one `t`, is easy.
#pragma once

#include "checker/prove/analysis.h"

namespace safecuda::checker {

// Whether it divides something that varies by a number that is no constant.
bool divides_work(const Terms& terms, Term term);

// The question says that the two accesses touch one element of one array. This says whether it is impossible
// already by what follows from that without such divisions.
bool is_ruled_out_by_agreement(const Analysis& analysis, const Access& first, const Access& second,
                               const Question& meet);

}  // namespace safecuda::checker
