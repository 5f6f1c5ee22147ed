// What an editor shows for the name under the pointer.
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

// `position` gives the place in the input's text, as it has been read. The program may have errors.
std::optional<NameFacts> explain_name(const Input& input, const Options& options,
                                      const std::function<uint32_t(const SourceFile&)>& position);

}  // namespace safecuda::driver
