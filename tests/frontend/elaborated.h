// Runs the front end on a text, and answers questions on what came out.
#pragma once

#include <string>

#include "frontend/frontend.h"

namespace safecuda::frontend {

struct Elaborated {
  // Each function that comes out is verified.
  explicit Elaborated(const std::string& text, const Options& options = {},
                      const std::string& name = "test.scu");

  // All diagnostics as the user reads them.
  std::string rendered() const;
  // In the last function.
  std::vector<const ir::Op*> ops(ir::OpKind kind) const;
  size_t count(ir::OpKind kind) const { return ops(kind).size(); }
  const ir::Plan& plan() const { return module.functions.back().plan; }

  Sources sources;
  Diagnostics diagnostics;
  ir::Module module;
};

// A kernel of many blocks of 64 threads, with `int n`, `const float a[n]` and `float b[n]`.
std::string kernel(const std::string& body);

}  // namespace safecuda::frontend
