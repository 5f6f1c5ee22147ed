// Skips the masking of a tile where one test shows that the mask holds for all of a thread's elements.
#pragma once

#include "codegen/tiles/thread_code.h"

namespace safecuda::codegen {

// A Select of each element. Nothing if the conditions are not comparisons of a few values plus constants.
Registers select_unless_interior(ThreadCode& code, const Registers& conditions, const Registers& then,
                                 const Registers& otherwise);

}  // namespace safecuda::codegen
