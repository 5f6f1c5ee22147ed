// Parses a file and all that it imports, each once.
#pragma once

#include <map>

#include "frontend/core/program.h"
#include "frontend/syntax/parser.h"

namespace safecuda::frontend {

class Loader {
 public:
  Loader(Sources& sources, Program& program) : sources_(sources), program_(program) {}

  Declarations load(FileId file);
  // Throws UsageError if the text is not a name.
  Name parse_entry_name(const std::string& text);

 private:
  // The disk is asked only what the sources' lookups do not say, and the answer joins them.
  Lookup& look_up(const std::string& path);
  FileId read(const std::string& path, Span span);
  Declarations parse(FileId file, std::string identity, Span imported_at);
  Declarations import(FileId from, const std::optional<std::string>& path, Span span);
  Declarations refuse(Span span, std::string message);

  Sources& sources_;
  Program& program_;
  NameTable names_;
  std::map<std::string, size_t> lookups_;  // Each path's place among them.
  std::set<std::string> seen_;
  std::vector<std::pair<std::string, FileId>> open_;  // The chain of imports that is being parsed.
  int64_t bytes_left_ = kMaxSourceBytes;
};

// Whether the standard library has a function or a struct of this name, judged from its text.
bool library_mentions(std::string_view name);

}  // namespace safecuda::frontend
