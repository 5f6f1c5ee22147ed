// What an editor asks of the compiler, beside compiling.
#pragma once

#include "driver/compile.h"

namespace safecuda::driver {

struct NameFacts {
  Sources sources;
  Span name;
  Span definition;  // Nowhere for what is built in.
  std::string declaration;
  std::string remarks;  // Sentences: a value's level, or a function's needs.
};

// What to show for the name under the pointer. `position` gives the place in the input's text, as it has been
// read. The program may have errors.
std::optional<NameFacts> explain_name(const Input& input, const Options& options,
                                      const std::function<uint32_t(const SourceFile&)>& position);

// Whether the diagnostic has a repair that an editor can offer.
bool can_be_repaired(const Diagnostic& diagnostic, const Sources& sources);

}  // namespace safecuda::driver
