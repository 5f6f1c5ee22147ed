// Puts the proofs' failures in words. Nothing here can accept a function.
#pragma once

#include <set>

#include "checker/prove/analysis.h"

namespace safecuda::checker {

// Decides where the checker's errors are shown, and shows each once.
class Reporter {
 public:
  explicit Reporter(Diagnostics& diagnostics) : diagnostics_(diagnostics) {}

  // It may add to each error that has a place, before that is shown.
  using Amendment = std::function<void(const Point&, Diagnostic&)>;
  void amend_with(Amendment amendment) { amend_ = std::move(amendment); }

  void explain(const Analysis& analysis, Failure failure);

  // A function that is checked alone answers for its own errors, so they are not repeated where it is
  // called, and any other error inside it is shown at the call.
  void report(const ir::Function& function, const Point& at, Diagnostic diagnostic);

 private:
  Diagnostics& diagnostics_;
  Amendment amend_;
  std::set<std::pair<Code, Span>> shown_;
};

// The error for a check that --deny-runtime-checks forbids.
Diagnostic denied_check(Span span, std::string reason);

}  // namespace safecuda::checker
