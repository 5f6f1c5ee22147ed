#include "base/diagnostic.h"

#include <array>

namespace safecuda {

std::string_view name_of(Code code) {
  constexpr std::array kNames = {"syntax",     "name",     "type",   "level",      "resource",
                                 "divergence", "race",     "bounds", "overflow",   "contract",
                                 "deadlock",   "unproved", "limit",  "performance"};
  return kNames.at(static_cast<size_t>(code));
}

void Diagnostics::report(Diagnostic diagnostic) {
  if (!reported_.emplace(diagnostic.span, diagnostic.code, diagnostic.message).second) return;
  if (diagnostic.severity == Severity::Error) error_count_++;
  all_.push_back(std::move(diagnostic));
}

}  // namespace safecuda
