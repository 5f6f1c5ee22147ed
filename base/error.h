// The ways in which a request fails, other than by a rejected program.
#pragma once

#include <stdexcept>

namespace safecuda {

// Bad usage or unreadable input.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A refused launch, or a fault or failed check in one.
struct LaunchError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A bug in safecuda.
struct InternalError : std::logic_error {
  using std::logic_error::logic_error;
};

}  // namespace safecuda
