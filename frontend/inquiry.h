// An editor's question about the name at one place in the main file, which elaboration answers on its way.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/source.h"
#include "ir/attributes.h"

namespace safecuda::frontend {

class Elaborator;
struct Callee;
struct Needs;
struct Program;
struct Value;

// A name is a view of the text that it was read from, so it knows its own place.
std::optional<Span> place_of(const Sources& sources, std::string_view name);

class Inquiry {
 public:
  struct Answer {
    Span name;
    Span definition{};        // Nowhere for what is built in.
    std::string declaration;  // In the language's own words.
    std::string remark{};
    // A number has a Uniform at `name` for each of these levels, with no `what`, for the checker to try.
    bool asks_uniformity = false;
    bool is_declaration = false;
  };

  Inquiry(const Sources& sources, uint32_t offset) : sources_(sources), offset_(offset) {}

  std::optional<Answer> answer() const;

  // `name` has been found to mean what was declared as `declared`.
  void link(std::string_view name, std::string_view declared);
  // `name` is being declared or used, where the elaborator now is.
  void meet(Elaborator& elaborator, std::string_view name, const Value& value);
  void meet_field(Span expression, std::string_view field, std::string_view type);
  void meet_call(Span call, const Callee& callee, const Needs& needs);
  // For a name in a declaration that nothing elaborates.
  void conclude(const Program& program);

 private:
  bool is_asked(std::string_view name) const;

  const Sources& sources_;
  uint32_t offset_;
  std::optional<Answer> answer_;
  std::map<Span, Span> links_;
};

}  // namespace safecuda::frontend
