// The region of a Map, a Reduce or a Scan, as a function that is written out once for each call.
#pragma once

#include "codegen/tiles/thread_code.h"

namespace safecuda::codegen {

// Whether the region only computes: it cannot fail, loop or read memory, whatever it is given.
bool only_computes(const ir::Function& kernel, const ir::Op& op);

// The primitive that is all of a fold's region, if there is one.
std::optional<ir::OpKind> sole_primitive(const ir::Function& kernel, const ir::Op& fold);

class ScalarFunction {
 public:
  struct Call {
    Registers elements;
    Registers coordinates{};
    ir::OpId wanted{};  // Where it is false the arguments may be padding, and the result means nothing.
  };

  // It takes the region apart, so the operation must be one that is being replaced.
  ScalarFunction(ThreadCode& code, ir::Op& op);

  bool uses_coordinates() const;
  Registers call(std::span<const Call> calls);

 private:
  ir::OpId argument(const Call& call, ir::OpId parameter) const;
  Registers compute_together(std::span<const Call> calls);
  ir::OpId run_alone(const Call& call);

  ThreadCode& code_;
  ir::Type type_;
  bool only_computes_;
  std::vector<ir::OpId> parameters_;  // The Elements and Coordinates.
  ir::Region body_;                   // Without them, and without the Yield.
  ir::OpId result_;
};

}  // namespace safecuda::codegen
