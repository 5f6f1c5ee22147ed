// What the compiler says of a document, in the protocol's terms.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/options.h"
#include "report/json.h"

namespace safecuda::lsp {

using report::Json;

struct Document {
  std::string uri;
  std::string text;
};

struct Settings {
  Options options;
  std::filesystem::path library_folder;  // Where the standard library's files are put for the editor to open.
};

// {"diagnostics", "hints", "actions"}. Each action has the `range` in which it is offered.
Json review(const Document& document, const Settings& settings);

// {"hover", "definition"}, each of which may be null.
Json look_up(const Document& document, const Json& position, const Settings& settings);

// The review of a document that cannot be checked at all.
Json failed_review(std::string_view reason);

}  // namespace safecuda::lsp
