#include "codegen/pipelines/look_ahead.h"

#include <algorithm>
#include <utility>

namespace safecuda::codegen {

using namespace ir;

LookAhead::LookAhead(Function& kernel, const Nesting& nesting, OpId loop)
    : kernel_(kernel), nesting_(nesting), loop_(loop) {}

bool LookAhead::can_compute(OpId value, bool is_certain) {
  if (!is_inside(value)) return true;
  if (const auto known = answers_.find({value, is_certain}); known != answers_.end()) return known->second;
  const Op& op = kernel_[value];
  bool can = false;
  if (op.kind == OpKind::Get) {
    can = can_read(op.operands[0]);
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
  walk(kernel_, kernel_[loop_].regions[0], [&](OpId id) {
    const Op& op = kernel_[id];
    if (op.kind != OpKind::Get && std::ranges::count(op.operands, variable) != 0) writes.push_back(id);
  });
  if (writes.empty()) return true;
  const OpId set = writes[0];
  if (writes.size() > 1 || kernel_[set].kind != OpKind::Set || nesting_.parent(set) != loop_) return false;
  const Op& next = kernel_[kernel_[set].operands[1]];
  if (!is_integer(next.type) || (next.kind != OpKind::Add && next.kind != OpKind::Sub)) return false;
  for (size_t side = 0; side < (next.kind == OpKind::Add ? 2 : 1); side++) {
    const OpId old = next.operands[side];
    const OpId step = next.operands[1 - side];
    const bool is_fixed = step != loop_ && (!is_inside(step) || kernel_[step].kind == OpKind::Const);
    if (is_fixed && is_inside(old) && kernel_[old].kind == OpKind::Get &&
        kernel_[old].operands[0] == variable && !is_inside(variable)) {
      inductions_.emplace(variable, Induction{set, next.kind, step});
      return true;
    }
  }
  return false;
}

Type LookAhead::trip_type() const {
  const Op& loop = kernel_[loop_];
  return std::max(size_of(loop.type), size_of(kernel_[loop.operands[2]].type)) > 4 ? Type::U64 : Type::U32;
}

OpId LookAhead::add_is_entered(Writer& writer) const {
  const Op& loop = kernel_[loop_];
  const auto& info = loop.info<LoopInfo>();
  return writer.binary(info.inclusive ? OpKind::Le : OpKind::Lt, loop.operands[info.down ? 1 : 0],
                       loop.operands[info.down ? 0 : 1]);
}

OpId LookAhead::add_last_trip(Writer& writer) const {
  const Op& loop = kernel_[loop_];
  const auto& info = loop.info<LoopInfo>();
  const auto operand = [&](size_t i) { return writer.convert(loop.operands[i], trip_type()); };
  const OpId distance = writer.binary(OpKind::Sub, operand(info.down ? 0 : 1), operand(info.down ? 1 : 0));
  return writer.binary(OpKind::Div, writer.plus(distance, info.inclusive ? 0 : -1), operand(2));
}

void LookAhead::add_starts(Writer& writer) {
  for (auto& [variable, induction] : inductions_) induction.start = writer.get(variable);
}

OpId LookAhead::Trip::operator()(OpId value) {
  if (value != owner_.loop_ && !owner_.is_inside(value)) return value;
  if (const auto known = values_.find(value); known != values_.end()) return known->second;
  Function& kernel = owner_.kernel_;
  const Op& op = kernel[value];
  const auto induction =
      op.kind == OpKind::Get ? owner_.inductions_.find(op.operands[0]) : owner_.inductions_.end();
  OpId made;
  if (value == owner_.loop_) {
    made = after_steps(op.info<LoopInfo>().down ? OpKind::Sub : OpKind::Add, op.operands[0], op.operands[2],
                       false);
  } else if (induction != owner_.inductions_.end()) {
    const Induction& moved = induction->second;
    made =
        after_steps(moved.kind, moved.start, (*this)(moved.step), owner_.nesting_.precedes(moved.set, value));
  } else {
    std::vector<OpId> operands = op.operands;
    for (OpId& operand : operands) operand = (*this)(operand);
    made = writer_.shaped(op.kind, op.type, op.shape, std::move(operands), op.attribute);
    kernel[made].exact = is_certain_ && op.exact;
  }
  if (is_certain_) kernel[made].range = op.range;
  return values_[value] = made;
}

// The true value fits its type, so it does not matter if a product wraps on the way.
OpId LookAhead::Trip::after_steps(OpKind kind, OpId start, OpId step, bool one_more) {
  const Type type = owner_.kernel_[start].type;
  const OpId count = writer_.plus(writer_.convert(number_, type), one_more ? 1 : 0);
  return writer_.add(kind, type, {start, writer_.binary(OpKind::Mul, count, writer_.convert(step, type))});
}

}  // namespace safecuda::codegen
