// An extent or a stride as arithmetic on the parameters, which can be solved for one of them.
#pragma once

#include "runtime/launch/setup.h"

namespace safecuda::runtime {

class Formula {
 public:
  struct Input {
    int parameter = 0;
    int slot = 0;
    ir::Type type = ir::Type::Void;
  };

  enum class Solutions : uint8_t { None, One, Several };

  // Nothing for an expression that branches, or has an operation such as `%` that rises and falls.
  static std::optional<Formula> of(const ir::Function& function, const Setup& setup, ir::OpId value);

  const std::vector<Input>& inputs() const { return inputs_; }

  // Nothing where the arithmetic is inexact.
  std::optional<int64_t> evaluate(std::span<ir::Bits> values) const;

  // Looks among the numbers from 0 up for the `unknown` that gives `target`, and leaves it in its slot.
  Solutions solve(const Input& unknown, int64_t target, std::span<ir::Bits> values) const;

 private:
  std::vector<Input> inputs_;
  std::vector<Computation> computations_;
  int result_ = 0;
  bool is_identity_ = true;
};

}  // namespace safecuda::runtime
