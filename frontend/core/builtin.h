// What a built-in function is. builtins/ and tiles/ hold the tables of them.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

// Its arguments are evaluated, and all but arrays are loaded.
struct BuiltinCall {
  std::string_view name;
  const std::vector<Value>& template_arguments;
  const Arguments& arguments;
  Span span;
};

enum class BuiltinKind : uint8_t {
  Plain,
  OnNumbers,      // It applies to each element of a tile, and untyped arguments give an untyped result.
  OnBits,         // Only the first of those,
  MovesElements,  // and only the second: it moves or combines a tile's elements.
};

struct Builtin {
  size_t least = 0;  // Arguments.
  size_t most = 0;
  std::function<Value(Context&, const BuiltinCall&)> run;
  BuiltinKind kind = BuiltinKind::Plain;
};

using Builtins = std::map<std::string, Builtin, std::less<>>;

// For arguments that do not suit it.
template <typename... Parts>
[[noreturn]] void fail(Context& cx, const BuiltinCall& call, Wording<Parts...> wording,
                       const Parts&... parts) {
  fail(cx, Code::Type, call.span, wording, parts...);
}

}  // namespace safecuda::frontend
