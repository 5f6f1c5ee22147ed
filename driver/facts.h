// The code that a GPU needs for an entry point's facts, beyond the entry point's own.
#pragma once

#include "driver/cache.h"
#include "runtime/image/image.h"
#include "target/target.h"

namespace safecuda::driver {

// The checked ir of runtime::EntryImage::gate.
ir::Function gate_of(const ir::Function& entry);

// Proves and lowers an instance of a template in fact_kernels.scu.
runtime::FactKernelImage compile_fact_kernel(const std::string& name, const Target& target,
                                             const Cache& cache = {});

}  // namespace safecuda::driver
