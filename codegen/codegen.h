// The code generator: from a checked kernel to PTX.
#pragma once

#include "base/io/source.h"
#include "codegen/analysis/neighbours.h"

namespace safecuda::codegen {

class Backend;
const Backend& backend_for(const Target& target);

struct PassResult {
  std::string_view pass;
  std::string ir;
};

std::vector<std::string_view> pass_names();

// Runs the passes that rewrite ir to ir. The CPU device can still run the result. Reports
// error[resource] where what lowering needs does not fit. Only a kernel with tiles or pipelines differs by
// variant.
ir::Function lower(const ir::Function& checked, const Target& target, ir::Variant variant,
                   Diagnostics& diagnostics, std::vector<PassResult>* results = nullptr);

// Runs one of those passes, and verifies what it leaves. Throws UsageError if there is no such pass, or if
// the kernel is not at the stage that it needs.
void run_pass(std::string_view name, ir::Function& kernel, const Target& target, ir::Variant variant,
              Diagnostics& diagnostics);

// The rest, like `alignment_needs`, take a lowered kernel, and may run on several threads at once.

ir::CompiledKernel compile(const ir::Function& kernel, const Sources& sources, const Target& target,
                           ir::Variant variant);

// One module that holds all the kernels.
using Kernels = std::span<const ir::Function* const>;
std::string text_in(ir::Language language, Kernels kernels, const Sources& sources, const Target& target,
                    ir::Variant variant);

}  // namespace safecuda::codegen
