// Infers the integer parameters that a caller left out from the shapes and strides of its arrays.
#pragma once

#include "runtime/launch/argument.h"
#include "runtime/launch/formula.h"

namespace safecuda::runtime {

// An Array's stride along one dimension, in units of its own `element`.
int64_t given_stride(const Argument& array, size_t dimension);

class Inference {
 public:
  // An expression that no value of `unknown` makes equal to what the caller gave.
  struct Conflict {
    int array = 0;
    const ir::Expression* expression = nullptr;
    int64_t given = 0;
    int unknown = 0;
  };

  Inference(const ir::Function& function, const Setup& setup);

  // Fills in what it can of the parameters listed in `unknowns`, and leaves the rest there. Each array's rank
  // must suit its parameter. The launcher still compares every extent and stride afterwards.
  std::optional<Conflict> infer(std::span<const Argument> arguments, std::vector<int>& unknowns,
                                std::span<ir::Bits> values) const;

 private:
  struct Formulas {
    int parameter = 0;
    std::vector<std::optional<Formula>> extents{};
    std::vector<std::optional<Formula>> strides{};
  };

  class Attempt;

  const ir::Plan* plan_;
  std::vector<Formulas> arrays_;
};

}  // namespace safecuda::runtime
