// Values for the scalar parameters that a report was not given.
#pragma once

#include "ir/function.h"
#include "runtime/launch/argument.h"

namespace safecuda::report {

struct Default {
  size_t parameter = 0;
  std::string bytes;  // As C lays it out.
  std::string text;   // "n = 8192"

  runtime::Argument argument() { return runtime::Argument::of_bytes(bytes); }
};

// Gives what the arrays' shapes do not determine, such that the launcher admits it: sizes that make the
// largest array about 256 MB, and small values for the rest. Nothing if it finds none. Scalars that are given
// must be Bytes, and arrays must have their parameters' ranks.
std::optional<std::vector<Default>> choose_defaults(const ir::Function& function,
                                                    std::span<const runtime::Argument> arguments);

}  // namespace safecuda::report
