// How the front end reports an error and gets out of the construct that has it.
#pragma once

#include <string>
#include <utility>

#include "base/diagnostic.h"
#include "base/limits.h"

namespace safecuda::frontend {

// Thrown once an error is reported, and caught at the next statement or declaration.
struct Abandon {};
// Thrown once a limit is reported. Nothing more is looked at.
struct LimitReached {};

class Reporter {
 public:
  explicit Reporter(Diagnostics& diagnostics) : diagnostics_(diagnostics) {}

  void report(Diagnostic diagnostic) {
    if (diagnostics_.error_count() >= kMaxErrors)
      exceed(diagnostic.span, "stopped after " + std::to_string(kMaxErrors) + " errors");
    diagnostics_.report(std::move(diagnostic));
  }
  [[noreturn]] void exceed(Span span, std::string message) {
    diagnostics_.report({Code::Limit, span, std::move(message)});
    throw LimitReached{};
  }

 private:
  Diagnostics& diagnostics_;
};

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
