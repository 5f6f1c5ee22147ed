// The choices that affect how a program is compiled.
#pragma once

#include <functional>
#include <string>

#include "target/target.h"

namespace safecuda {

// Takes each question that the checker puts to its solver, as SMT-LIB that records the answer.
using QuerySink = std::function<void(std::string_view)>;

struct Options {
  const Target* target = &default_target();
  std::string kernel;  // An entry point, perhaps with template arguments. Empty means all of them.
  bool auto_sync = true;
  bool deny_runtime_checks = false;
  bool deny_unsafe = false;
  bool explain_checks = false;  // Looks for facts that would remove each run-time check, which takes time.
  QuerySink on_query{};
};

}  // namespace safecuda
