// The rule that `--depfile` writes, which Make, Ninja and CMake must all read alike.
#pragma once

#include <string>

#include "base/io/source.h"

namespace safecuda::cli {

// Throws UsageError for a name that one of them would take for something else.
std::string depfile_of(const std::string& output, const Sources& sources);

}  // namespace safecuda::cli
