// Tests what the checker assumes of a kernel against what its threads do in one launch.
//
// The kernel is traced again, and the checker's own terms are evaluated on the run's values. So a false
// axiom shows even where it hides no fault.
#pragma once

#include <memory>
#include <set>

#include "base/options.h"
#include "tests/soundness/inputs.h"

namespace safecuda::soundness {

struct Falsehood {
  Span span;
  std::string message;
};

class Audit {
 public:
  // The kernel has been accepted, and must outlive this.
  Audit(const ir::Function& kernel, const Options& options);
  ~Audit();
  Audit(const Audit&) = delete;
  Audit& operator=(const Audit&) = delete;

  // The launch has no race and does not diverge.
  std::optional<Falsehood> test(const Inputs& inputs, Dice& dice);

  // How many claims the launches so far have borne out.
  int64_t claims() const;
  // The names of the registry's axioms that some of those were instances of.
  const std::set<std::string_view>& axioms() const;

  struct Theory;

 private:
  std::unique_ptr<Theory> theory_;
};

}  // namespace safecuda::soundness
