#include "frontend/syntax/reporter.h"

#include "base/limits.h"

namespace safecuda::frontend {

void Reporter::report(Diagnostic diagnostic) {
  if (diagnostics_.error_count() >= kMaxErrors)
    exceed(diagnostic.span, "stopped after " + std::to_string(kMaxErrors) + " errors");
  diagnostics_.report(std::move(diagnostic));
}

void Reporter::exceed(Span span, std::string message) {
  diagnostics_.report(make_error(Code::Limit, span, std::move(message)));
  throw LimitReached{};
}

Diagnostic make_error(Code code, Span span, std::string message, std::string fix) {
  Diagnostic diagnostic{.code = code, .span = span, .message = std::move(message)};
  if (!fix.empty()) diagnostic.remarks.push_back(std::move(fix));
  return diagnostic;
}

}  // namespace safecuda::frontend
