// Finds what a name means, with its qualifiers and template arguments.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

Value resolve_name(Context& cx, const Name& name);
// What a declared name stands for, with these template arguments.
Value use_name(Context& cx, const Value& found, const NamePart& part, Span span);
Namespace* namespace_of(const Value& value);  // Null for any other value.
const Cut& cut_of(Context& cx, const Value& named, std::string_view name, Span span);

}  // namespace safecuda::frontend
