#include "checker/reporter.h"

#include <fmt/format.h>

namespace safecuda::checker {

void Reporter::report(const ir::Function& function, const Point& at, Diagnostic diagnostic) {
  if (shown_.contains({diagnostic.code, diagnostic.span})) return;
  std::span<const ir::OpId> calls = at.context->calls;
  if (function.kind == ir::FunctionKind::Definition && !calls.empty()) calls = calls.subspan(1);
  const auto checked_alone = [&](ir::OpId call) { return function[call].info<ir::CallInfo>().checked_alone; };

  if (!calls.empty()) {
    const ir::Op& call = function[calls.front()];
    const std::string label = fmt::format("in this call to `{}`", call.info<ir::CallInfo>().name);
    if (std::ranges::any_of(calls, checked_alone)) {
      const std::string here = diagnostic.label.empty() ? "here" : diagnostic.label;
      diagnostic.notes.insert(diagnostic.notes.begin(), {diagnostic.span, here});
      diagnostic.span = call.span;
      diagnostic.label = label;
    } else {
      diagnostic.notes.push_back({call.span, label});
    }
  }
  if (shown_.insert({diagnostic.code, diagnostic.span}).second) diagnostics_.report(std::move(diagnostic));
}

}  // namespace safecuda::checker
