// A function's setup region, as steps that a launch can run in nanoseconds.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/evaluate/primitive.h"
#include "ir/function.h"

namespace safecuda::runtime {

// One primitive, over slots of a launch's values.
struct Computation {
  ir::Primitive primitive;
  ir::Evaluator evaluate = nullptr;
  int result = 0;
  std::array<int, 3> inputs{};

  // False if an integer would wrap or a divisor is zero.
  bool run(std::span<ir::Bits> values) const {
    const ir::Bits left = values[inputs[0]];
    const ir::Bits right = values[inputs[1]];
    values[result] = evaluate(left, right, values[inputs[2]]);
    return ir::is_exact(primitive, left, right);
  }
};

class Setup {
 public:
  explicit Setup(const ir::Function& function);

  // A launch's values start as these. The caller fills in the parameters' fields, and calls `run`.
  const std::vector<ir::Bits>& initial_values() const { return initial_values_; }
  int first_slot_of_parameter(size_t parameter) const { return parameter_slots_[parameter]; }
  int slot_of(ir::OpId value) const { return slots_[value.index]; }
  const std::vector<ir::OpId>& latches() const { return latches_; }

  // Gives the operation that refuses the launch, if one does: a condition that fails, or inexact arithmetic.
  std::optional<ir::OpId> run(std::span<ir::Bits> values) const;

  Computation computation_of(const ir::Function& function, ir::OpId primitive) const;

 private:
  struct Step {
    ir::OpId op;
    Computation computation{};  // With no evaluator, its first input is a condition that must hold.
  };

  std::vector<Step> steps_;
  std::vector<ir::Bits> initial_values_;
  std::vector<int> parameter_slots_;
  std::vector<int> slots_;  // By operation.
  std::vector<ir::OpId> latches_;
  bool has_floats_ = false;
};

// The Params that these expressions of a plan are computed from.
std::vector<ir::OpId> parameters_in(const ir::Function& function,
                                    std::span<const ir::Expression> expressions);

}  // namespace safecuda::runtime
