#include "codegen/nvidia/pipelines/look_ahead.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "codegen/analysis/boxes.h"
#include "codegen/analysis/integers.h"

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
  } else if (op.kind == OpKind::LoadTile || op.kind == OpKind::Gather) {
    const Op& box = box_of(kernel_, op);
    const OpId storage = box_parts(kernel_, box).storage;
    can = (is_certain || is_whole_array(kernel_, box)) && kernel_[storage].kind == OpKind::Buffer &&
          !is_written(kernel_, kernel_.body, storage);
  } else if (op.kind == OpKind::Map) {
    can = only_computes(kernel_, op);
  } else {
    can = op.kind == OpKind::Box || op.kind == OpKind::Check || op.kind == OpKind::Broadcast ||
          op.kind == OpKind::Reshape || op.kind == OpKind::Permute || is_given(op.kind) ||
          is_primitive(op.kind);
  }
  can = can &&
        std::ranges::all_of(inputs_of(value), [&](OpId input) { return can_compute(input, is_certain); });
  return answers_[{value, is_certain}] = can;
}

std::vector<OpId> LookAhead::inputs_of(OpId value) const {
  const Op& op = kernel_[value];
  if (op.kind == OpKind::Check) return {obligation_parts(op).condition};
  std::vector<OpId> inputs = op.operands;
  if (op.kind != OpKind::Map) return inputs;
  for (const OpId inner : op.body()) {
    std::ranges::copy_if(kernel_[inner].operands, std::back_inserter(inputs),
                         [&](OpId operand) { return std::ranges::count(op.body(), operand) == 0; });
  }
  return inputs;
}

std::set<OpId> LookAhead::loads_behind(std::vector<OpId> values) const {
  const auto is_load = [&](OpId id) { return is_inside(id) && touches_memory(kernel_[id].kind); };
  std::set<OpId> found = reachable(std::move(values), [&](OpId id) {
    return is_inside(id) && !is_load(id) ? inputs_of(id) : std::vector<OpId>{};
  });
  std::erase_if(found, std::not_fn(is_load));
  return found;
}

bool LookAhead::can_read(OpId variable) {
  std::vector<OpId> writes;
  walk(kernel_, kernel_[loop_].body(), [&](OpId id) {
    const Op& op = kernel_[id];
    if (op.kind != OpKind::Get && std::ranges::count(op.operands, variable) != 0) writes.push_back(id);
  });
  if (writes.empty()) return !is_inside(variable);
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
    // LLVM sees that a counter is not negative, and must be shown it of this product.
    if (is_certain_ && is_signed_integer(op.type) && is_non_negative(kernel, value))
      made = b_.add(OpKind::And, op.type, {made, b_.integer(op.type, max_of(op.type))});
  } else if (induction != owner_.inductions_.end()) {
    const Induction& moved = induction->second;
    made = after_steps(moved.kind, moved.start, (*this)(moved.step),
                       owner_.nesting_.precedes(moved.set, value) ? 1 : 0);
  } else if (op.kind == OpKind::Check) {
    made = (*this)(obligation_parts(op).condition);  // It is made in its own trip.
  } else if (op.kind == OpKind::Map) {
    made = copy_map(value);
  } else {
    Registers operands = mapped(op.operands, [&](OpId operand) { return (*this)(operand); });
    made = b_.shaped(op.kind, op.type, op.shape, std::move(operands), op.attribute);
    kernel[made].exact = is_certain_ && op.exact;
    kernel[made].span = op.span;
  }
  if (is_certain_ && op.kind != OpKind::Check) kernel[made].range = op.range;
  return values_[value] = made;
}

OpId LookAhead::Trip::copy_map(OpId map) {
  Function& kernel = owner_.kernel_;
  Replacements copies;
  for (const OpId input : owner_.inputs_of(map)) copies[input] = (*this)(input);
  const OpId copy = clone(kernel, map, copies);
  for (const OpId inner : is_certain_ ? Region{} : kernel[copy].body()) {
    kernel[inner].exact = false;
    kernel[inner].range.reset();
  }
  b_.append({copy});
  return copy;
}

// The true value fits its type, so it does not matter if a product wraps on the way.
OpId LookAhead::Trip::after_steps(OpKind kind, OpId start, OpId step, int extra_steps) {
  const Type type = owner_.kernel_[start].type;
  const OpId count = b_.plus(b_.convert(number_, type), extra_steps);
  return b_.add(kind, type, {start, b_.binary(OpKind::Mul, count, b_.convert(step, type))});
}

}  // namespace safecuda::codegen
