// What to write in place of a name that is not declared.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

// What to write for a name of CUDA's that the language lacks. Empty for any other name.
std::string replacement_for(std::string_view name);
// For a name that is not declared: the built-in of CUDA's name, or else the name in sight that is spelled
// most alike.
std::optional<Repair> repair_name(Scope scope, std::string_view name, Span span);

}  // namespace safecuda::frontend
