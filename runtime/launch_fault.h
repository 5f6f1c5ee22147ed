// A refused or failed launch, with its places in the source.
#pragma once

#include <memory>
#include <vector>

#include "base/error.h"
#include "base/render.h"
#include "runtime/fault.h"

namespace safecuda::runtime {

// `what()` is the text without colour. The diagnostics' codes mean nothing.
class LaunchFault : public LaunchError {
 public:
  LaunchFault(std::vector<Diagnostic> diagnostics, std::shared_ptr<const Sources> sources);

  std::string text(Colour colour) const;
  LaunchFault with_note(const Note& note) const;

 private:
  std::shared_ptr<const std::vector<Diagnostic>> diagnostics_;
  std::shared_ptr<const Sources> sources_;
};

// A read of memory that nothing wrote is a warning, and every other fault an error.
Diagnostic describe(const Fault& fault, std::string_view kernel);

}  // namespace safecuda::runtime
