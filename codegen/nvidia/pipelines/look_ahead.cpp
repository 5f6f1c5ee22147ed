#include "codegen/nvidia/pipelines/look_ahead.h"

#include <algorithm>
#include <utility>

namespace safecuda::codegen {

bool LookAhead::can_compute(OpId value, bool is_certain) {
  if (!is_inside(value)) return true;
  if (const auto known = answers_.find({value, is_certain}); known != answers_.end()) return known->second;
  const Op& op = kernel_[value];
  bool can = false;
  if (op.kind == OpKind::Get) {
    can = can_read(op.operand());
  } else if (op.kind == OpKind::Load) {
    const OpId storage = access_parts(kernel_, op).storage;
    can =
        is_certain && kernel_[storage].kind == OpKind::Buffer && !is_written(kernel_, kernel_.body, storage);
  } else {
    can = op.kind == OpKind::Box || is_given(op.kind) || is_primitive(op.kind);
  }
  can =
      can && std::ranges::all_of(op.operands, [&](OpId operand) { return can_compute(operand, is_certain); });
  return answers_[{value, is_certain}] = can;
}

bool LookAhead::can_read(OpId variable) {
  std::vector<OpId> writes;
  walk(kernel_, kernel_[loop_].body(), [&](OpId id) {
    const Op& op = kernel_[id];
    if (op.kind != OpKind::Get && std::ranges::count(op.operands, variable) != 0) writes.push_back(id);
  });
  if (writes.empty()) return true;
  const OpId set = writes[0];
  if (writes.size() > 1 || kernel_[set].kind != OpKind::Set || nesting_.parent(set) != loop_) return false;
  const Op& next = kernel_[set_parts(kernel_[set]).value];
  if (!is_integer(next.type) || (next.kind != OpKind::Add && next.kind != OpKind::Sub)) return false;
  for (size_t side = 0; side < (next.kind == OpKind::Add ? 2 : 1); side++) {
    const OpId old = next.operands[side];
    const OpId step = next.operands[1 - side];
    const bool is_fixed = step != loop_ && (!is_inside(step) || kernel_[step].kind == OpKind::Const);
    if (is_fixed && is_inside(old) && variable_of(kernel_[old]) == variable && !is_inside(variable)) {
      inductions_.emplace(variable, Induction{set, next.kind, step});
      return true;
    }
  }
  return false;
}

OpId LookAhead::add_is_entered(Builder& b) const {
  const auto [low, high] = rule_.in_order(rule_.start, rule_.bound);
  return b.binary(rule_.test(), low, high);
}

OpId LookAhead::add_last_trip(Builder& b) const {
  const Type type =
      std::max(size_of(rule_.type), size_of(kernel_[rule_.step].type)) > 4 ? Type::U64 : Type::U32;
  const auto [low, high] = rule_.in_order(rule_.start, rule_.bound);
  const OpId end = b.convert(high, type);
  const OpId room = b.plus(b.binary(OpKind::Sub, end, b.convert(low, type)), rule_.slack());
  return b.binary(OpKind::Div, room, b.convert(rule_.step, type));
}

void LookAhead::add_starts(Builder& b) {
  for (auto& [variable, induction] : inductions_) induction.start = b.get(variable);
}

OpId LookAhead::Trip::operator()(OpId value) {
  if (value != owner_.loop_ && !owner_.is_inside(value)) return value;
  if (const auto known = values_.find(value); known != values_.end()) return known->second;
  Function& kernel = owner_.kernel_;
  const Op& op = kernel[value];
  const auto induction = owner_.inductions_.find(variable_of(op));
  OpId made;
  if (value == owner_.loop_) {
    made = after_steps(owner_.rule_.advance(), owner_.rule_.start, owner_.rule_.step, 0);
  } else if (induction != owner_.inductions_.end()) {
    const Induction& moved = induction->second;
    made = after_steps(moved.kind, moved.start, (*this)(moved.step),
                       owner_.nesting_.precedes(moved.set, value) ? 1 : 0);
  } else {
    Registers operands = mapped(op.operands, [&](OpId operand) { return (*this)(operand); });
    made = b_.shaped(op.kind, op.type, op.shape, std::move(operands), op.attribute);
    kernel[made].exact = is_certain_ && op.exact;
  }
  if (is_certain_) kernel[made].range = op.range;
  return values_[value] = made;
}

// The true value fits its type, so it does not matter if a product wraps on the way.
OpId LookAhead::Trip::after_steps(OpKind kind, OpId start, OpId step, int extra_steps) {
  const Type type = owner_.kernel_[start].type;
  const OpId count = b_.plus(b_.convert(number_, type), extra_steps);
  return b_.add(kind, type, {start, b_.binary(OpKind::Mul, count, b_.convert(step, type))});
}

}  // namespace safecuda::codegen
