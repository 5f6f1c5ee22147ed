// A thread's neighbouring elements of a position differ by constants in their lowest bits. So they share
// `position >> 2` and all that is computed from it, and each knows its `position & 3`.
#pragma once

#include "codegen/tiles/thread_code.h"

namespace safecuda::codegen {

// Sets the results of a Shr or an And by a constant, if each of `values` is an aligned number plus a small
// constant.
void share_low_bits(ThreadCode& code, const Op& op, const Registers& values, Registers& results);

}  // namespace safecuda::codegen
