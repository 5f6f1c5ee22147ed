// A refused or failed launch, with its places in the source.
#pragma once

#include <memory>
#include <vector>

#include "base/error.h"
#include "base/io/render.h"

namespace safecuda::runtime {

// `what()` is the text without colour. The diagnostics' codes mean nothing.
class LaunchFault : public LaunchError {
 public:
  enum class Cause : uint8_t {
    Refusal,
    FailedCheck,
    Fault,  // Only the CPU device sees these: a race, say.
  };

  struct Part {
    Cause cause;
    Diagnostic diagnostic;
    std::shared_ptr<const Sources> sources;
  };

  explicit LaunchFault(std::vector<Part> parts);
  static LaunchFault of_check(Span span, std::string_view message, std::string place,
                              std::shared_ptr<const Sources> sources);

  Cause cause() const { return parts_->front().cause; }
  std::string text(Colour colour) const;
  LaunchFault with_note(const Note& note) const;

  // Throws them as one, if there are any. They may come from different programs.
  static void throw_together(const std::vector<LaunchFault>& faults);

 private:
  std::shared_ptr<const std::vector<Part>> parts_;
};

inline constexpr std::string_view kFailedCheckPrefix = "run-time check failed: ";
std::string place_in_grid(int64_t block, int64_t thread, std::string_view kernel);

}  // namespace safecuda::runtime
