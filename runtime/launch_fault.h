// A refused or failed launch, with its places in the source.
#pragma once

#include <memory>
#include <vector>

#include "base/error.h"
#include "base/render.h"
#include "emulator/fault.h"

namespace safecuda::runtime {

// `what()` is the text without colour. The diagnostics' codes mean nothing.
class LaunchFault : public LaunchError {
 public:
  LaunchFault(std::vector<Diagnostic> diagnostics, const std::shared_ptr<const Sources>& sources);

  std::string text(Colour colour) const;
  LaunchFault with_note(const Note& note) const;

  // Throws them as one, if there are any. They may come from different programs.
  static void throw_together(const std::vector<LaunchFault>& faults);

 private:
  struct Part {
    Diagnostic diagnostic;
    std::shared_ptr<const Sources> sources;
  };

  explicit LaunchFault(std::vector<Part> parts);
  static std::vector<Part> parts_of(std::vector<Diagnostic> diagnostics,
                                    const std::shared_ptr<const Sources>& sources);
  static std::string render_all(const std::vector<Part>& parts, Colour colour);

  std::shared_ptr<const std::vector<Part>> parts_;
};

// A read of memory that nothing wrote is a warning, and every other fault an error.
Diagnostic describe(const Fault& fault, std::string_view kernel);

}  // namespace safecuda::runtime
