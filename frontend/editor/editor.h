// What the front end does for an editor.
#pragma once

#include "base/diagnostic.h"
#include "base/io/source.h"
#include "base/options.h"
#include "ir/function.h"

namespace safecuda::frontend {

struct NameAnswer {
  Span name;
  Span definition{};        // Nowhere for what is built in.
  std::string declaration;  // In the language's own words.
  std::string remark{};
  // A number has a Uniform at `name` for each level, with no `what`, for the checker to try.
  bool asks_uniformity = false;
  bool is_declaration = false;
};

struct Inquiry {
  ir::Module module;
  std::optional<NameAnswer> answer;
};

// Elaborates what it can of a program that may have errors, and answers for the name at this offset of the
// main file.
Inquiry inquire(Sources& sources, FileId file, uint32_t offset, const Options& options);

// Whether the diagnostic has a repair, and that can be written at its place.
bool can_be_repaired(const Diagnostic& diagnostic, const Sources& sources);

}  // namespace safecuda::frontend
