#include "runtime/setup.h"

#include <fmt/format.h>

#include "base/error.h"

namespace safecuda::runtime {

using ir::OpKind;

ir::Primitive primitive_of(const ir::Function& function, const ir::Op& op) {
  ir::Primitive primitive{op.kind, op.type, function[op.operands.back()].type};
  if (op.kind == OpKind::Math) primitive.math = op.info<ir::MathFunction>();
  return primitive;
}

Setup::Setup(const ir::Function& function) : initial_values_(1), slots_(function.ops.size()) {
  for (const ir::Parameter& parameter : function.plan.parameters) {
    parameter_slots_.push_back(static_cast<int>(initial_values_.size()));
    if (!parameter.is_array()) initial_values_.resize(initial_values_.size() + parameter.fields.size());
  }
  flatten(function, function.setup);
}

std::optional<ir::OpId> Setup::run(std::span<ir::Bits> values) const {
  for (size_t at = 0; at < steps_.size();) {
    const Step& step = steps_[at++];
    const ir::Bits operand = values[step.computation.operands[0]];
    switch (step.action) {
      case Action::Compute:
        if (!step.computation.run(values)) return step.op;
        break;
      case Action::Copy: values[step.computation.result] = operand; break;
      case Action::Demand:
        if (operand == 0) return step.op;
        break;
      case Action::JumpUnless:
        if (operand == 0) at = step.next;
        break;
      case Action::Jump: at = step.next; break;
    }
  }
  return std::nullopt;
}

Computation Setup::computation_of(const ir::Function& function, ir::OpId primitive) const {
  const ir::Op& op = function[primitive];
  Computation computation{.primitive = primitive_of(function, op), .result = slot_of(primitive)};

  computation.evaluate = ir::evaluator_of(computation.primitive);
  for (size_t i = 0; i < op.operands.size(); i++) computation.operands[i] = slot_of(op.operands[i]);
  return computation;
}

void Setup::flatten(const ir::Function& function, const ir::Region& region) {
  for (const ir::OpId id : region) flatten(function, id);
}

void Setup::flatten(const ir::Function& function, ir::OpId id) {
  const ir::Op& op = function[id];
  const auto is = [&](auto... kinds) { return ((op.kind == kinds) || ...); };
  if (ir::is_primitive(op.kind)) {
    add_slot(id);
    steps_.push_back({Action::Compute, id, computation_of(function, id)});
  } else if (is(OpKind::Const)) {
    add_slot(id, op.info<ir::Bits>());
  } else if (is(OpKind::Param)) {
    slots_[id.index] = parameter_slots_[op.info<ir::ParamRef>().parameter] + op.info<ir::ParamRef>().field;
  } else if (is(OpKind::Var, OpKind::Get)) {
    add_step(Action::Copy, id, add_slot(id), slot_of(op.operands[0]));
  } else if (is(OpKind::Set)) {
    add_step(Action::Copy, id, slot_of(op.operands[0]), slot_of(op.operands[1]));
  } else if (is(OpKind::Admit, OpKind::Require, OpKind::Check)) {
    add_slot(id, 1);
    add_step(Action::Demand, id, 0, slot_of(op.operands[0]));
  } else if (is(OpKind::If)) {
    flatten_if(function, id);
  } else if (is(OpKind::Exit)) {
    add_step(Action::Jump, op.info<ir::ExitInfo>().target);
  } else if (is(OpKind::Block, OpKind::Call)) {
    const size_t first = steps_.size();
    flatten(function, op.regions[0]);
    for (Step& step : std::span(steps_).subspan(first)) {
      if (step.action == Action::Jump && step.op == id) step.next = steps_.size();
    }
  } else if (const ir::OpTraits& traits = ir::traits_of(op.kind);
             traits.effect != ir::Effect::Declares && traits.effect != ir::Effect::Marker) {
    throw InternalError(
        fmt::format("the launcher cannot run `{}` in the setup of `{}`", traits.name, function.name));
  }
}

void Setup::flatten_if(const ir::Function& function, ir::OpId id) {
  const ir::Op& op = function[id];
  const size_t test = add_step(Action::JumpUnless, id, 0, slot_of(op.operands[0]));
  flatten(function, op.regions[0]);
  const size_t skip = add_step(Action::Jump, id);
  steps_[test].next = steps_.size();
  flatten(function, op.regions[1]);
  steps_[skip].next = steps_.size();
}

int Setup::add_slot(ir::OpId value, ir::Bits initial) {
  initial_values_.push_back(initial);
  return slots_[value.index] = static_cast<int>(initial_values_.size() - 1);
}

size_t Setup::add_step(Action action, ir::OpId op, int result, int operand) {
  steps_.push_back({action, op, {.result = result, .operands = {operand}}});
  return steps_.size() - 1;
}

}  // namespace safecuda::runtime
