// Tests that ir is well formed, whoever made it: it obeys ir/ops.def, and holds only what its stage allows.
// The checker's proofs count on these rules, so it starts here.
#pragma once

#include "base/error.h"
#include "ir/function.h"

namespace safecuda::ir {

// From a front end or a pass, this is a bug in safecuda.
struct Malformed : InternalError {
  Malformed(const Function& function, OpId op, std::string_view broken_rule);

  Span span;
  std::string rule;
};

// Both throw Malformed at the first operation that breaks a rule.
void verify(const Function& function);
void verify(const Module& module);  // Each function, and each Launch against its kernel.

// Throws UsageError unless the function is at the stage that the pass needs.
void require_stage(std::string_view pass, Stage stage, const Function& function);

}  // namespace safecuda::ir
