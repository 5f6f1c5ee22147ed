// Warnings of accesses that waste most of what they move, cheap enough for every `check`.
#pragma once

#include "base/diagnostic.h"
#include "runtime/image/image.h"

namespace safecuda::report {

// Runs one warp of each of the program's own kernels briefly, at default sizes.
void warn_of_slow_accesses(const runtime::Image& image, Diagnostics& diagnostics);

}  // namespace safecuda::report
