// The table of built-in functions, and what every call to one does.
#pragma once

#include "frontend/core/builtin.h"

namespace safecuda::frontend {

const Builtins& builtin_functions();
Value call_builtin(Context& cx, const Builtin& builtin, const Functions& function, Arguments arguments,
                   Span span);
const Builtin* find_builtin(std::string_view name);  // Null if there is none. Those of tiles are apart.

// Each of these is a file.
void add_math(Builtins& builtins);
void add_collectives(Builtins& builtins);
void add_arrivals(Builtins& builtins);
void add_atomics(Builtins& builtins);
void add_output(Builtins& builtins);
// Makes `prelude` and `top`, with the built-in types, constants and functions, and tells the parser of them.
void declare_prelude(Program& program);

}  // namespace safecuda::frontend
