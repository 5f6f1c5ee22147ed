// The compiler's passes one at a time, for safecuda-opt.
#pragma once

#include "base/io/source.h"
#include "base/options.h"
#include "ir/launch/abi.h"

namespace safecuda::driver {

// What the front end makes of a program.
ir::Module source_ir(Sources& sources, FileId file, const Options& options, Diagnostics& diagnostics);

// In the order of a compilation, and last `lower`, which is all of the code generator's with its retries.
std::vector<std::string> single_passes();

// On each function that it applies to. Throws UsageError if one is not at the stage that the pass needs.
void run_single_pass(std::string_view name, ir::Module& module, const Options& options, ir::Variant variant,
                     Diagnostics& diagnostics);

}  // namespace safecuda::driver
