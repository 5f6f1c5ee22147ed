// Parses a file and all that it imports, each once.
#pragma once

#include "frontend/core/program.h"

namespace safecuda::frontend {

// The imports are added to the program's sources.
Declarations load_program(Program& program, FileId file);
// What `--kernel` asks for. Throws UsageError if that is not a name.
Name parse_entry_name(Program& program);

// Whether the standard library has a function or a struct of this name, judged from its text.
bool library_mentions(std::string_view name);

}  // namespace safecuda::frontend
