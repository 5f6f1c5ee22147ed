// What to write in place of a name that is not declared.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

// Reports that this part of the name is not declared.
[[noreturn]] void fail_unknown(Context& cx, const Name& name, size_t part);

}  // namespace safecuda::frontend
