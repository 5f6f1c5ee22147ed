// Parses a file and all that it imports, each once.
#pragma once

#include "frontend/core/program.h"
#include "frontend/syntax/parser.h"

namespace safecuda::frontend {

// The imports are added to `sources`.
Declarations load_program(Sources& sources, FileId file, Program& program, NameTable& names);
// What `--kernel` asks for. Throws UsageError if that is not a name.
Name parse_entry_name(Sources& sources, Program& program, NameTable& names);

// Whether the standard library has a function or a struct of this name, judged from its text.
bool library_mentions(std::string_view name);

}  // namespace safecuda::frontend
