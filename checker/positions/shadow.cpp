#include "checker/positions/shadow.h"

#include <algorithm>

#include "ir/build/exactness.h"

namespace safecuda::checker {
namespace {

using ir::OpId;
using ir::OpKind;

// Outside every array, and below what the front end clamps a position to.
constexpr int64_t kFar = int64_t{1} << 60;

struct Saturated {
  OpId result;
  OpId overflows;
};

OpId shadow(ir::Builder& b, const Shadowed& operand) {
  return operand.shadow ? operand.shadow : b.i64(kSame);
}

OpId is_far(ir::Builder& b, OpId value) {
  return b.either(b.binary(OpKind::Le, value, b.i64(-kFar)), b.binary(OpKind::Le, b.i64(kFar), value));
}

OpId widened(ir::Builder& b, OpId value) {
  if (b[value].type == ir::Type::U64)
    value = b.binary(OpKind::Min, value, b.integer(ir::Type::U64, INT64_MAX));
  return b.convert(value, ir::Type::I64);
}

OpId without_wraps(ir::Builder& b, const Shadowed& operand) {
  return b.select(has_wrapped(b, operand.shadow), shadow(b, operand), widened(b, operand.value));
}

// An operand that is further from 0 gives a result that is no nearer, where both are far.
bool keeps_distance(OpKind kind) {
  return kind == OpKind::Add || kind == OpKind::Sub || kind == OpKind::Mul || kind == OpKind::Neg ||
         kind == OpKind::Abs || kind == OpKind::Shl || kind == OpKind::Min || kind == OpKind::Max ||
         kind == OpKind::Convert || kind == OpKind::BitCast;
}

// A wrap leaves these as they would have been, as in a hash.
bool masks_low_bits(ir::Builder& b, const ir::Op& op) {
  return op.kind == OpKind::And && std::ranges::any_of(op.operands, [&](OpId operand) {
           const std::optional<ir::Scalar> mask = ir::constant_of(b.function(), operand);
           return mask && mask->bits <= UINT32_MAX;
         });
}

Saturated saturated(ir::Builder& b, OpKind kind, const std::vector<OpId>& operands) {
  if (kind == OpKind::Convert || kind == OpKind::BitCast) return {operands.front(), b.boolean(false)};
  const OpId result = b.add(kind, ir::Type::I64, operands);
  OpId overflows = b.negation(ir::test_exactness(b, result));
  const bool divides = kind == OpKind::Div || kind == OpKind::CeilDiv || kind == OpKind::Rem;
  // A zero divisor has a check of its own.
  if (divides) overflows = b.both(overflows, b.binary(OpKind::Ne, operands.back(), b.i64(0)));
  OpId sign = operands.size() == 1 ? b.i64(0) : operands.front();
  if (kind == OpKind::Mul || divides) sign = b.binary(OpKind::Xor, sign, operands.back());
  const OpId limit = b.select(b.binary(OpKind::Lt, sign, b.i64(0)), b.i64(INT64_MIN), b.i64(INT64_MAX));
  return {b.select(overflows, limit, result), overflows};
}

}  // namespace

OpId has_wrapped(ir::Builder& builder, OpId shadow) {
  return shadow ? builder.binary(OpKind::Ne, shadow, builder.i64(kSame)) : builder.boolean(false);
}

OpId shadow_of_primitive(ir::Builder& b, OpId id, std::span<const Shadowed> operands, bool may_wrap) {
  const ir::Op& op = b[id];
  if (op.kind == OpKind::Select)
    return b.select(operands.front().value, shadow(b, operands.last(2).front()), shadow(b, operands.back()));
  const bool shifts = op.kind == OpKind::Shl || op.kind == OpKind::Shr;
  OpId counts = b.boolean(may_wrap);
  OpId is_lost = b.boolean(false);
  OpId any_far = is_lost;
  OpId all_far = b.boolean(true);
  std::vector<OpId> unwrapped;
  for (const Shadowed& operand : operands.first(shifts ? 1 : operands.size())) {
    unwrapped.push_back(without_wraps(b, operand));
    const OpId wrapped = has_wrapped(b, operand.shadow);
    const OpId far = operand.shadow ? b.both(wrapped, is_far(b, operand.shadow)) : wrapped;
    counts = b.either(counts, wrapped);
    is_lost = b.either(is_lost, b.binary(OpKind::Eq, shadow(b, operand), b.i64(kLost)));
    any_far = b.either(any_far, far);
    all_far = b.both(all_far, far);
  }
  if (shifts) {
    const OpId count = b.convert(operands.back().value, ir::Type::I64);
    unwrapped.push_back(b.binary(OpKind::And, count, b.i64(8 * ir::size_of(op.type) - 1)));
  }

  const auto [result, overflows] = saturated(b, op.kind, unwrapped);
  OpId differs = b.both(counts, b.either(overflows, b.binary(OpKind::Ne, result, widened(b, id))));
  if (masks_low_bits(b, op)) {
    differs = b.both(differs, b.negation(any_far));
  } else {
    const bool may_cancel = op.kind == OpKind::Add || op.kind == OpKind::Sub;
    OpId stays_far = keeps_distance(op.kind) ? is_far(b, result) : b.boolean(false);
    if (may_cancel) stays_far = b.both(stays_far, b.negation(all_far));
    is_lost = b.either(is_lost, b.both(any_far, b.negation(stays_far)));
  }
  const OpId known = b.binary(OpKind::Max, result, b.i64(kLost + 1));
  return b.select(is_lost, b.i64(kLost), b.select(differs, known, b.i64(kSame)));
}

Inside reaches_inside(ir::Builder& b, Shadowed coordinate, int length, OpId low, OpId high) {
  const OpId before = b.binary(OpKind::Sub, low, b.i64(length));
  const auto holds = [&](OpId first) {
    return b.both(b.binary(OpKind::Lt, before, first), b.binary(OpKind::Lt, first, high));
  };
  const OpId is_lost = b.binary(OpKind::Eq, shadow(b, coordinate), b.i64(kLost));
  return {holds(coordinate.value), b.either(is_lost, holds(without_wraps(b, coordinate)))};
}

}  // namespace safecuda::checker
