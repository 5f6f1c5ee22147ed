// The one place that knows the back ends, and what is asked of them once a kernel is lowered.
#include "base/error.h"
#include "codegen/codegen.h"
#include "codegen/nvidia/backend/backend.h"

namespace safecuda::codegen {

const Backend& backend_for(const Target& target) {
  switch (target.vendor) {
    case Vendor::Nvidia: return nvidia_backend();
  }
  throw InternalError("a target has no back end");
}

CompiledKernel compile(const Function& kernel, const Sources& sources, const Target& target,
                       Variant variant) {
  EmittedCode code =
      backend_for(target).compile({std::array{&kernel}, sources, target, variant}, Language::Assembly);
  code.kernels.front().ptx = std::move(code.text);
  return std::move(code.kernels.front());
}

std::string text_in(Language language, Kernels kernels, const Sources& sources, const Target& target,
                    Variant variant) {
  return backend_for(target).compile({kernels, sources, target, variant}, language).text;
}

}  // namespace safecuda::codegen
