// Keeps a plain call honest with PyTorch, which cannot see it. These are the tests that every call pays for,
// and safecuda/_tensors.py does the rest.
#pragma once

#include <span>
#include <string>

#include "python/native/hooks.h"
#include "runtime/launch/argument.h"

namespace safecuda::python {

class Tensors {
 public:
  // These throw LaunchError, with words that complete "`x` ...", if a tensor's memory is not its value.
  void screen_type(nb::handle type) const;
  void screen(nb::handle tensor, const runtime::Argument& array) const;
  void explain_unreadable(nb::handle tensor) const;

  // Raises if the call is being traced, or would drop a tangent. Says whether autograd would lose a gradient,
  // unless `note_writes` tells it of the call.
  bool admit(const std::string& name, std::span<const nb::handle> read,
             std::span<const nb::handle> written) const;
  void note_writes(const std::string& name, std::span<const nb::handle> read,
                   std::span<const nb::handle> written, bool loses_gradient) const;

 private:
  bool is_unusual() const;
  bool any_requires_grad(std::span<const nb::handle> tensors) const;

  nb::module_ module_ = nb::module_::import_("safecuda._tensors");
  nb::tuple signs_of_tracing_ = module_.attr("SIGNS_OF_TRACING");
  nb::object forward_ad_ = module_.attr("forward_ad").attr("__dict__");
  nb::object is_grad_enabled_ = module_.attr("torch").attr("is_grad_enabled");
  nb::object is_neg_ = module_.attr("torch").attr("Tensor").attr("is_neg");
  nb::object increment_versions_ = module_.attr("increment_versions");
  nb::object current_level_ = interned("_current_level");
  nb::object requires_grad_ = interned("requires_grad");
};

}  // namespace safecuda::python
