#include "tests/frontend/elaborated.h"

#include "base/io/render.h"
#include "ir/verify/verifier.h"

namespace safecuda::frontend {

Elaborated::Elaborated(const std::string& text, const Options& options, const std::string& name)
    : module(elaborate(sources, sources.add(name, text), options, diagnostics)) {
  for (const ir::Function& function : module.functions) ir::verify(function);
}

std::string Elaborated::rendered() const { return render(diagnostics, sources); }

std::vector<const ir::Op*> Elaborated::ops(ir::OpKind kind) const {
  std::vector<const ir::Op*> found;
  const ir::Function& function = module.functions.at(module.functions.size() - 1);
  for (const ir::Region* region : {&function.setup, &function.body}) {
    ir::walk(function, *region, [&](ir::OpId id) {
      if (function[id].kind == kind) found.push_back(&function[id]);
    });
  }
  return found;
}

std::string kernel(const std::string& body) {
  return "__global__ void k(int n, const float a[n], float b[n]) @ {block == n, thread == 64} {\n" + body +
         "\n}\n";
}

}  // namespace safecuda::frontend
