#include "runtime/launch/setup.h"

#include <fmt/format.h>

#include <set>

#include "base/error.h"

namespace safecuda::runtime {

using ir::OpKind;

Setup::Setup(const ir::Function& function) : initial_values_(1), slots_(function.ops.size()) {
  for (const ir::Parameter& parameter : function.plan.parameters) {
    parameter_slots_.push_back(static_cast<int>(initial_values_.size()));
    if (!parameter.is_array()) initial_values_.resize(initial_values_.size() + parameter.fields.size());
  }
  for (const ir::OpId id : function.setup) {
    const ir::Op& op = function[id];
    if (op.kind == OpKind::Const || ir::is_primitive(op.kind)) {
      slots_[id.index] = static_cast<int>(initial_values_.size());
      initial_values_.push_back(op.kind == OpKind::Const ? op.info<ir::Bits>() : 0);
      if (op.kind == OpKind::Const) continue;
      steps_.push_back({id, computation_of(function, id)});
      has_floats_ |= ir::is_float(op.type) || ir::is_float(steps_.back().computation.primitive.operand);
    } else if (op.kind == OpKind::Param) {
      slots_[id.index] = parameter_slots_[op.info<ir::ParamRef>().parameter] + op.info<ir::ParamRef>().field;
    } else if (op.kind == OpKind::Latch) {
      latches_.push_back(id);
    } else if (op.kind == OpKind::Admit) {
      steps_.push_back({id, {.inputs = {slot_of(obligation_parts(op).condition)}}});
    } else if (op.kind != OpKind::Buffer && op.kind != OpKind::Array) {
      throw InternalError(fmt::format("the launcher cannot run `{}` in the setup of `{}`",
                                      ir::traits_of(op.kind).name, function.name));
    }
  }
}

std::optional<ir::OpId> Setup::run(std::span<ir::Bits> values) const {
  std::optional<ir::StandardRounding> rounding;
  if (has_floats_) rounding.emplace();
  for (const auto& [op, computation] : steps_) {
    const bool passes =
        computation.evaluate != nullptr ? computation.run(values) : values[computation.inputs[0]] != 0;
    if (!passes) return op;
  }
  return std::nullopt;
}

Computation Setup::computation_of(const ir::Function& function, ir::OpId primitive) const {
  const ir::Op& op = function[primitive];
  Computation computation{.primitive = primitive_of(function, op), .result = slot_of(primitive)};
  computation.evaluate = ir::evaluator_of(computation.primitive);
  for (size_t i = 0; i < op.operands.size(); i++) computation.inputs[i] = slot_of(op.operands[i]);
  return computation;
}

std::vector<ir::OpId> parameters_in(const ir::Function& function,
                                    std::span<const ir::Expression> expressions) {
  std::vector<ir::OpId> found;
  for (const ir::Expression& expression : expressions) found.push_back(expression.value);
  std::set<ir::OpId> seen(found.begin(), found.end());
  for (size_t i = 0; i < found.size(); i++) {
    for (const ir::OpId operand : function[found[i]].operands) {
      if (seen.insert(operand).second) found.push_back(operand);
    }
  }
  std::erase_if(found, [&](ir::OpId id) { return function[id].kind != OpKind::Param; });
  return found;
}

}  // namespace safecuda::runtime
