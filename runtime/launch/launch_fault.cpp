#include "runtime/launch/launch_fault.h"

#include <fmt/format.h>

namespace safecuda::runtime {
namespace {

std::string render_all(const std::vector<LaunchFault::Part>& parts, Colour colour) {
  std::string text;
  for (const LaunchFault::Part& part : parts)
    text += render_without_code(part.diagnostic, *part.sources, colour);
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

}  // namespace

LaunchFault::LaunchFault(std::vector<Part> parts)
    : LaunchError(render_all(parts, Colour::Off)),
      parts_(std::make_shared<std::vector<Part>>(std::move(parts))) {}

LaunchFault LaunchFault::of_check(Span span, std::string_view message, std::string place,
                                  std::shared_ptr<const Sources> sources) {
  Diagnostic diagnostic{.span = span,
                        .message = std::string(kFailedCheckPrefix).append(message),
                        .remarks = {std::move(place)}};
  return LaunchFault({Part{Cause::FailedCheck, std::move(diagnostic), std::move(sources)}});
}

std::string LaunchFault::text(Colour colour) const { return render_all(*parts_, colour); }

LaunchFault LaunchFault::with_note(const Note& note) const {
  std::vector<Part> noted = *parts_;
  for (Part& part : noted) part.diagnostic.notes.push_back(note);
  return LaunchFault(std::move(noted));
}

void LaunchFault::throw_together(const std::vector<LaunchFault>& faults) {
  std::vector<Part> parts;
  for (const LaunchFault& fault : faults)
    parts.insert(parts.end(), fault.parts_->begin(), fault.parts_->end());
  if (!parts.empty()) throw LaunchFault(std::move(parts));
}

std::string place_in_grid(int64_t block, int64_t thread, std::string_view kernel) {
  return fmt::format("in block {}, thread {} of `{}`", block, thread, kernel);
}

}  // namespace safecuda::runtime
