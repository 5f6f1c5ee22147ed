// The choices that affect how a program is compiled.
#pragma once

#include <string>

#include "target/target.h"

namespace safecuda {

struct Options {
  const Target* target = &default_target();
  std::string kernel;  // An entry point, perhaps with template arguments. Empty means all of them.
  bool auto_sync = true;
  bool deny_runtime_checks = false;
  bool deny_unsafe = false;
};

}  // namespace safecuda
