#include "base/diagnostic.h"

#include <algorithm>

#include "base/error.h"

namespace safecuda {

std::string_view name_of(Code code) {
  switch (code) {
    case Code::Syntax: return "syntax";
    case Code::Name: return "name";
    case Code::Type: return "type";
    case Code::Level: return "level";
    case Code::Resource: return "resource";
    case Code::Divergence: return "divergence";
    case Code::Race: return "race";
    case Code::Bounds: return "bounds";
    case Code::Overflow: return "overflow";
    case Code::Contract: return "contract";
    case Code::Deadlock: return "deadlock";
    case Code::Unproved: return "unproved";
    case Code::Limit: return "limit";
    case Code::Performance: return "performance";
  }
  throw InternalError("unknown diagnostic code");
}

void Diagnostics::report(Diagnostic diagnostic) {
  const auto same = [&](const Diagnostic& earlier) {
    return earlier.code == diagnostic.code && earlier.span == diagnostic.span &&
           earlier.message == diagnostic.message;
  };
  if (std::ranges::any_of(all_, same)) return;
  if (diagnostic.severity == Severity::Error) error_count_++;
  all_.push_back(std::move(diagnostic));
}

}  // namespace safecuda
