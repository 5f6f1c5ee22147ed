// Reads the values that attributes are made of, and the names of operations.
#pragma once

#include <fmt/format.h>

#include <map>

#include "ir/text/spelling.h"
#include "ir/text/tokens.h"

namespace safecuda::ir::text {

template <typename Enum>
inline constexpr size_t kCount = words_of(Enum{}).size();
template <>
inline constexpr size_t kCount<Type> = kTypeSizes.size();
template <>
inline constexpr size_t kCount<Stage> = static_cast<size_t>(Stage::Lowered) + 1;
template <>
inline constexpr size_t kCount<FactKind> = static_cast<size_t>(FactKind::Within) + 1;
template <>
inline constexpr size_t kCount<Code> = static_cast<size_t>(Code::Performance) + 1;
template <>
inline constexpr size_t kCount<Instruction> = 0  // NOLINTNEXTLINE(bugprone-macro-parentheses)
#define INSTRUCTION(...) +1
#include "target/instructions.def"
#undef INSTRUCTION
    ;

template <typename Enum>
std::optional<Enum> named(std::string_view word) {
  for (size_t i = 0; i < kCount<Enum>; i++) {
    if (word_for(static_cast<Enum>(i)) == word) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

// The ids of one function's operations. A name may be used before it is defined, as the plan's are.
class Names {
 public:
  // `rest` is at the function's start. Ids for words, and for operations with no name, follow all its
  // numbers.
  Names(Function& function, Tokens rest);

  OpId use(Tokens& tokens);
  OpId define(Tokens& tokens);
  OpId unnamed() { return function_.ops.add({}); }
  void require_all_defined() const;

 private:
  struct Entry {
    OpId id;
    Span first_use;
    bool is_defined = false;
  };
  Entry& entry(Tokens& tokens);

  Function& function_;
  std::map<std::string_view, Entry> entries_;
};

class ValueReader {
 public:
  ValueReader(Tokens& tokens, Names& names) : tokens_(tokens), names_(names) {}

  void read(std::string& name) { name = tokens_.take_name(); }
  void read(OpId& id) { id = names_.use(tokens_); }
  void read(Expression& expression);
  void read(bool& flag);
  void read(Digit& digit);
  Bits read_constant(Type type);

  template <typename Value>
  void read(Value& value) {
    if constexpr (std::is_integral_v<Value>) {
      value = tokens_.take_number<Value>();
    } else if constexpr (std::is_enum_v<Value>) {
      const std::optional<Value> found = named<Value>(Tokens(tokens_).take_name());
      if (!found) {
        std::string words = "one of ";
        for (size_t i = 0; i < kCount<Value>; i++)
          words += fmt::format("`{}`, ", word_for(static_cast<Value>(i)));
        tokens_.fail_to_find(words.substr(0, words.size() - 2));
      }
      tokens_.take();
      value = *found;
    } else if constexpr (requires { value.has_value(); }) {
      read(value.emplace(typename Value::value_type{}));
    } else if constexpr (requires { value.size(); }) {
      value.clear();
      tokens_.expect("[");
      while (!tokens_.accept("]")) {
        if (!value.empty()) tokens_.expect(",");
        read(value.emplace_back());
      }
    } else {
      read_members(value);
    }
  }

 private:
  template <typename Struct>
  void read_members(Struct& value) {
    tokens_.expect("<");
    bool is_first = true;
    visit_members(value, value, [&](std::string_view name, auto& member, const auto& /*usual*/) {
      if (name == "head" && std::exchange(is_first, false)) read_member(member);
    });
    while (!tokens_.accept(">")) {
      if (!std::exchange(is_first, false)) tokens_.expect(",");
      read_named_member(value);
    }
  }

  template <typename Struct>
  void read_named_member(Struct& value) {
    const std::string_view given = tokens_.peek();
    std::string known;
    bool is_found = false;
    visit_members(value, value, [&]<typename Member>(std::string_view name, Member& member, const auto&) {
      if (name == "head") return;
      known += fmt::format("`{}`, ", name);
      if (name != given) return;
      is_found = true;
      if constexpr (std::is_same_v<Member, Span>) member = tokens_.span();
      tokens_.take();
      if constexpr (std::is_same_v<Member, bool>) member = true;
      if (std::is_same_v<Member, Span> || (std::is_same_v<Member, bool> && tokens_.peek() != "=")) return;
      tokens_.expect("=");
      read_member(member);
    });
    if (!is_found) tokens_.fail_to_find(known + "or `>`");
  }

  template <typename Member>
  void read_member(Member& member) {
    if constexpr (!std::is_same_v<Member, Span>) read(member);
  }

  Tokens& tokens_;
  Names& names_;
};

}  // namespace safecuda::ir::text
