#include "runtime/launch_fault.h"

#include <fmt/format.h>

namespace safecuda::runtime {
namespace {

std::string render_all(const std::vector<Diagnostic>& diagnostics, const Sources& sources, Colour colour) {
  std::string text;
  for (const Diagnostic& diagnostic : diagnostics) text += render_without_code(diagnostic, sources, colour);
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

}  // namespace

LaunchFault::LaunchFault(std::vector<Diagnostic> diagnostics, std::shared_ptr<const Sources> sources)
    : LaunchError(render_all(diagnostics, *sources, Colour::Off)),
      diagnostics_(std::make_shared<std::vector<Diagnostic>>(std::move(diagnostics))),
      sources_(std::move(sources)) {}

std::string LaunchFault::text(Colour colour) const { return render_all(*diagnostics_, *sources_, colour); }

LaunchFault LaunchFault::with_note(const Note& note) const {
  std::vector<Diagnostic> noted = *diagnostics_;
  for (Diagnostic& diagnostic : noted) diagnostic.notes.push_back(note);
  return {std::move(noted), sources_};
}

Diagnostic describe(const Fault& fault, std::string_view kernel) {
  const bool is_check = fault.kind == FaultKind::FailedCheck;
  return {
      .span = fault.span,
      .message = (is_check ? "run-time check failed: " : "") + fault.message,
      .notes = fault.notes,
      .remarks = {fmt::format("in block {}, thread {} of `{}`", fault.block, fault.thread, kernel)},
      .severity = fault.kind == FaultKind::UnwrittenRead ? Severity::Warning : Severity::Error,
  };
}

}  // namespace safecuda::runtime
