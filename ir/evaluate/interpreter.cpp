#include "ir/evaluate/interpreter.h"

#include <array>

#include "ir/counted_loop.h"
#include "ir/evaluate/primitive.h"

namespace safecuda::ir {

OpId Interpreter::run(const Region& region) {
  OpId target;
  for (auto id = region.begin(); id != region.end() && !target; ++id) target = step(*id);
  after(region);
  return target;
}

OpId Interpreter::step(OpId id) {
  before_step(id);
  const Op& op = function_[id];
  if (is_of(op.kind, OpClass::Control)) {
    const OpId target = run_control(id);
    return target == id ? OpId{} : target;
  }
  if (is_primitive(op.kind)) {
    std::array<Bits, 3> bits{};
    for (size_t i = 0; i < op.operands.size(); i++) bits.at(i) = value(op.operands[i]);
    define(id, evaluator_of(primitive_of(function_, op))(bits[0], bits[1], bits[2]));
  } else if (op.kind == OpKind::Const) {
    define(id, op.info<Bits>());
  } else if (op.kind == OpKind::Var || op.kind == OpKind::Get) {
    define(id, value(op.operand()));
  } else if (op.kind == OpKind::Set) {
    define(set_parts(op).variable, value(set_parts(op).value));
  } else {
    perform(id);
  }
  return {};
}

OpId Interpreter::run_control(OpId id) {
  const Op& op = function_[id];
  if (op.kind == OpKind::Exit) return op.info<ExitInfo>().target;
  if (op.kind == OpKind::If) return run(op.regions[value(op.operand()) != 0 ? 0 : 1]);
  if (op.kind == OpKind::For) return run_counted(id);
  if (op.kind != OpKind::Loop) return run(op.body());
  while (true) {
    before_trip(id);
    if (const OpId target = run(op.body())) return target;
  }
}

OpId Interpreter::run_counted(OpId id) {
  const CountedLoop loop(function_[id]);
  const Wide bound = integer(loop.bound);
  const Wide step = integer(loop.step);
  for (std::optional<Wide> counter = integer(loop.start); counter && loop.runs(*counter, bound);
       counter = loop.next(*counter, step)) {
    before_trip(id);
    define(id, integer_scalar(loop.type, *counter).bits);
    if (const OpId target = run(function_[id].body())) return target;
  }
  return {};
}

std::string Interpreter::message_of(const Op& obligation) {
  return ir::message_of(function_, obligation, [this](OpId id) { return value(id); });
}

}  // namespace safecuda::ir
