// What a program declares, and the scopes in which names are found.
#pragma once

#include <unordered_map>

#include "frontend/core/value.h"
#include "frontend/syntax/tree.h"

namespace safecuda::frontend {

// An entry of a Scope.
struct Binding {
  enum class Kind : uint8_t {
    Name,
    Field,      // The name stands for `this->name`.
    Namespace,  // All the names of `value`.
    Fence,      // The outer names that hold state cannot be used from inside.
  };

  const Binding* outer = nullptr;
  Kind kind = Kind::Name;
  std::string_view name{};
  Value value{};
};

// The names in sight: a list from the innermost outwards, which later declarations leave as it is.
using Scope = const Binding*;

struct Namespace {
  std::string prefix;  // "std::"
  std::unordered_map<std::string_view, Value> names{};
  std::vector<const Namespace*> used{};
  Scope scope = nullptr;  // Just inside it.
  bool is_built_in = false;
};

// A declaration that is elaborated at its first use, or once for each set of arguments.
struct LazySymbol {
  const Declaration* declaration = nullptr;
  Scope scope = nullptr;
  std::map<std::string, Value> instances{};  // Nothing while one is being elaborated.
};

struct FunctionSymbol {
  enum class State : uint8_t { Unchecked, Running, Passed, Failed, CheckedAtCalls };

  std::string name;
  std::vector<const FunctionSyntax*> declarations;
  const FunctionSyntax* syntax = nullptr;  // The one with a body, if any has.
  Scope scope = nullptr;
  const Type* owner = nullptr;
  std::string signature{};
  State state = State::Unchecked;  // Of its Definition.
  bool has_definition = false;
  bool is_called = false;
  std::optional<Needs> needs{};  // Known once that has passed.
};

struct Captured {
  std::string_view name;
  Value value;
  bool is_copy = false;  // The lambda owns it, and so does each copy of the lambda.
  Binding::Kind kind = Binding::Kind::Name;
};

// One lambda, with what it holds.
struct Captures {
  const FunctionSyntax* syntax = nullptr;
  Scope around = nullptr;
  std::vector<Captured> entries;
  Scope scope = nullptr;  // Of its body: the entries, and what holds no state of `around`.
};

// A function with its template arguments.
struct Callee {
  const FunctionSyntax* syntax = nullptr;
  FunctionSymbol* symbol = nullptr;  // Null for a lambda.
  Scope scope = nullptr;
  std::string name;
  // Both are equal for calls to one instance. The second is for `auto` parameters.
  std::string identity{};
  std::string argument_types{};
  std::shared_ptr<const Value> object{};

  static Callee of(FunctionSymbol& symbol, const std::shared_ptr<const Value>& object = {}) {
    const std::string owner = symbol.owner ? std::to_string(symbol.owner->id) : "";
    return {symbol.syntax, &symbol, symbol.scope, symbol.name, owner, {}, object};
  }
  std::vector<const FunctionSyntax*> declarations() const {
    return symbol ? symbol->declarations : std::vector{syntax};
  }
};

}  // namespace safecuda::frontend
