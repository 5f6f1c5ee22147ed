// The front end: from a source file and its imports to unchecked ir.
#pragma once

#include "base/io/source.h"
#include "base/options.h"
#include "ir/function.h"

namespace safecuda::frontend {

class Listener;

// Gives a Definition for each device function that is no template, and the kernels that the options select.
// A function with an error is left out, so the rest can still be checked. Imports are added to `sources`.
// Throws UsageError if `options.kernel` names no entry point.
ir::Module elaborate(Sources& sources, FileId file, const Options& options, Diagnostics& diagnostics,
                     Listener* listener = nullptr);

}  // namespace safecuda::frontend
