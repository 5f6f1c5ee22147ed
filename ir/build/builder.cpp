#include "ir/build/builder.h"

#include <array>
#include <memory>

#include "ir/evaluate/primitive.h"

namespace safecuda::ir {

OpId Builder::add(OpKind kind, Type type, std::vector<OpId> operands, Attribute attribute) {
  const OpId id = function_->ops.add({.kind = kind,
                                      .type = type,
                                      .span = span_,
                                      .operands = std::move(operands),
                                      .attribute = std::move(attribute),
                                      .regions = std::vector<Region>(traits_of(kind).regions)});
  region_->push_back(id);
  return id;
}

OpId Builder::shaped(OpKind kind, Type type, Shape shape, std::vector<OpId> operands, Attribute attribute) {
  const OpId id = add(kind, type, std::move(operands), std::move(attribute));
  (*function_)[id].shape = std::move(shape);
  return id;
}

OpId Builder::constant(Scalar value) {
  if (pool_ == nullptr) return add(OpKind::Const, value.type, {}, value.bits);
  OpId& id = pool_->ids[{value.type, value.bits}];
  if (!id) within(pool_->constants, [&] { id = add(OpKind::Const, value.type, {}, value.bits); });
  return id;
}

OpId Builder::zeros(Type type, const Shape& shape) {
  const OpId element = zero(type);
  if (shape.empty()) return element;
  const OpId tile = shaped(OpKind::Map, type, shape);
  within(tile, [&] { add(OpKind::Yield, Type::Void, {element}); });
  return tile;
}

OpId Builder::primitive(OpKind kind, Type type, std::vector<OpId> operands, Attribute attribute) {
  if (const OpId same = deciding_operand(kind, type, operands)) return same;
  if (kind == OpKind::Math && !is_reproducible(std::get<MathFunction>(attribute)))
    return add(kind, type, std::move(operands), std::move(attribute));
  std::array<Bits, 3> bits{};
  for (size_t i = 0; i < operands.size(); i++) {
    const std::optional<Scalar> value = constant_of(operands[i]);
    if (!value) return add(kind, type, std::move(operands), std::move(attribute));
    bits.at(i) = value->bits;
  }
  Primitive folded{kind, type, (*function_)[operands.back()].type};
  if (kind == OpKind::Math) folded.math = std::get<MathFunction>(attribute);
  return constant({type, evaluator_of(folded)(bits[0], bits[1], bits[2])});
}

OpId Builder::binary(OpKind kind, OpId left, OpId right) {
  return primitive(kind, is_of(kind, OpClass::Comparison) ? Type::Bool : (*function_)[left].type,
                   {left, right});
}

OpId Builder::convert(OpId value, Type type) {
  const Op& op = (*this)[value];
  if (op.type == type) return value;
  if (type != Type::Bool) return primitive(OpKind::Convert, type, {value});
  if (op.kind == OpKind::Convert && (*this)[op.operand()].type == type) return op.operand();
  const OpId number = size_of(op.type) == 1 && is_float(op.type) ? convert(value, Type::F32) : value;
  return binary(OpKind::Ne, number, zero((*this)[number].type));
}

OpId Builder::select(OpId condition, OpId then, OpId otherwise) {
  if (then == otherwise) return then;
  return primitive(OpKind::Select, (*this)[then].type, {condition, then, otherwise});
}

OpId Builder::variable(std::string name, OpId initial) {
  return shaped(OpKind::Var, (*this)[initial].type, (*this)[initial].shape, {initial},
                Named{std::move(name)});
}

OpId Builder::get(OpId variable) {
  const OpId id = shaped(OpKind::Get, (*this)[variable].type, (*this)[variable].shape, {variable});
  (*this)[id].layout = (*this)[variable].layout;
  return id;
}

void Builder::branch(OpId condition, const Fill& then, const Fill& otherwise) {
  const OpId id = add(OpKind::If, Type::Void, {condition});
  within(id, 0, then);
  within(id, 1, otherwise);
}

void Builder::when(OpId condition, const Fill& then, const Fill& otherwise) {
  if (const std::optional<Scalar> known = constant_of(condition))
    return known->bits != 0 ? then() : otherwise();
  branch(condition, then, otherwise);
}

Region Builder::collect(const Fill& fill) {
  Region code;
  within(code, fill);
  return code;
}

void Builder::within(Region& region, const Fill& fill) {
  const auto restore = [this](Region* outer) { region_ = outer; };
  const std::unique_ptr<Region, decltype(restore)> outer(std::exchange(region_, &region), restore);
  fill();
}

// The operand that is the whole result, as x is in `x + 0` and in `true ? x : y`, and `false` in `x &&
// false`.
OpId Builder::deciding_operand(OpKind kind, Type type, const std::vector<OpId>& operands) const {
  const auto is = [&](size_t i, Bits bits) {
    const std::optional<Scalar> value = constant_of(operands[i]);
    return value && value->bits == bits;
  };
  if (kind == OpKind::Select) return is(0, 1) ? operands[1] : is(0, 0) ? operands[2] : OpId{};
  if (is_float(type) || operands.size() != 2) return {};
  if (type == Type::Bool && (kind == OpKind::And || kind == OpKind::Or)) {
    for (const size_t i : {0, 1}) {
      if (is(i, kind == OpKind::Or ? 1 : 0)) return operands[i];
    }
  }
  const bool zero_is_neutral = kind == OpKind::Add || kind == OpKind::Or;
  const bool one_is_neutral = kind == OpKind::Mul || (kind == OpKind::And && type == Type::Bool);
  if (zero_is_neutral || one_is_neutral) {
    const Bits neutral = one_is_neutral ? 1 : 0;
    return is(1, neutral) ? operands[0] : is(0, neutral) ? operands[1] : OpId{};
  }
  if ((kind == OpKind::Sub && is(1, 0)) || (kind == OpKind::Div && is(1, 1))) return operands[0];
  return {};
}

}  // namespace safecuda::ir
