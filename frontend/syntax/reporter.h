// How the front end reports an error and gets out of the construct that has it.
#pragma once

#include <fmt/format.h>

#include <utility>

#include "base/diagnostic.h"
#include "base/limits.h"

namespace safecuda::frontend {

// What is thrown once an error is reported.
struct Reported {};
struct Abandon : Reported {};       // It is caught at the next statement or declaration.
struct LimitReached : Reported {};  // Nothing more is looked at.

template <typename... Parts>
[[noreturn]] void exceed(Diagnostics& diagnostics, Span span, fmt::format_string<const Parts&...> wording,
                         const Parts&... parts) {
  diagnostics.report({Code::Limit, span, fmt::format(wording, parts...)});
  throw LimitReached{};
}

inline void report(Diagnostics& diagnostics, Diagnostic diagnostic) {
  if (diagnostics.error_count() >= kMaxErrors)
    exceed(diagnostics, diagnostic.span, "stopped after {} errors", kMaxErrors);
  diagnostics.report(std::move(diagnostic));
}

// Gives a variable another value until the end of the C++ scope.
template <typename T>
class [[nodiscard]] Override {
 public:
  Override(T& variable, std::type_identity_t<T> value)
      : variable_(variable), saved_(std::exchange(variable, std::move(value))) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { variable_ = std::move(saved_); }

 private:
  T& variable_;
  T saved_;
};

}  // namespace safecuda::frontend
