// NumPy's .npy format.
#pragma once

#include "tools/cli/host_array.h"

namespace safecuda::cli {

// Reads either byte order, and C or Fortran order. A file of untyped items ("V2"), which is how NumPy saves
// bfloat16 and fp8, is read as `untyped` if the sizes agree. Throws UsageError, with the cause alone.
HostArray parse_npy(std::string_view file, ir::Type untyped = ir::Type::Void);

bool numpy_has(ir::Type type);

// Takes an array of a type that NumPy has.
std::string format_npy(const HostArray& array);

}  // namespace safecuda::cli
