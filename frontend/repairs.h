// The edits that mend some errors, for an editor to offer.
#pragma once

#include "frontend/value.h"

namespace safecuda::frontend {

// Whether `place` starts a statement of a braced block, so that another can be written before it.
bool starts_statement(const Sources& sources, Span place);

// For a name that is not declared: the built-in of CUDA's name, or else the name in sight that is spelled
// most alike.
std::optional<Repair> repair_name(Scope scope, std::string_view name, Span span);

// For a write to `array` at `write`, in a group at `level`: a view, made before the statement at `invoke`.
std::optional<Repair> repair_level(const Sources& sources, Span write, std::string_view array,
                                   std::string_view level, Span invoke);

}  // namespace safecuda::frontend
