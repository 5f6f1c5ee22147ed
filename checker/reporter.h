// Decides where the checker's errors are shown, and shows each once.
#pragma once

#include <set>

#include "checker/trace/trace.h"

namespace safecuda::checker {

class Reporter {
 public:
  explicit Reporter(Diagnostics& diagnostics) : diagnostics_(diagnostics) {}

  // A function that is checked alone answers for its own errors, so they are not repeated where it is
  // called, and any other error inside it is shown at the call.
  void report(const ir::Function& function, const Point& at, Diagnostic diagnostic);

  int count() const { return diagnostics_.error_count(); }

 private:
  Diagnostics& diagnostics_;
  std::set<std::pair<Code, Span>> shown_;
};

}  // namespace safecuda::checker
