#include "checker/positions/shadow.h"

#include <algorithm>

#include "ir/build/exactness.h"

namespace safecuda::checker {
namespace {

using ir::OpId;
using ir::OpKind;

// Outside every array, and below what the front end clamps a position to.
constexpr int64_t kFar = int64_t{1} << 60;

class ShadowCode {
 public:
  explicit ShadowCode(ir::Builder& builder) : b_(builder) {}

  OpId of_primitive(OpId id, std::span<const Shadowed> operands, bool may_wrap) {
    const ir::Op& op = b_[id];
    if (op.kind == OpKind::Select)
      return b_.select(operands.front().value, shadow(operands.last(2).front()), shadow(operands.back()));
    const bool shifts = op.kind == OpKind::Shl || op.kind == OpKind::Shr;
    OpId counts = b_.boolean(may_wrap);
    OpId is_lost = b_.boolean(false);
    OpId any_far = is_lost;
    OpId all_far = b_.boolean(true);
    std::vector<OpId> unwrapped;
    for (const Shadowed& operand : operands.first(shifts ? 1 : operands.size())) {
      unwrapped.push_back(without_wraps(operand));
      const OpId wrapped = has_wrapped(b_, operand.shadow);
      const OpId far = operand.shadow ? b_.both(wrapped, is_far(operand.shadow)) : wrapped;
      counts = b_.either(counts, wrapped);
      is_lost = b_.either(is_lost, b_.binary(OpKind::Eq, shadow(operand), b_.i64(kLost)));
      any_far = b_.either(any_far, far);
      all_far = b_.both(all_far, far);
    }
    if (shifts) {
      const OpId count = b_.convert(operands.back().value, ir::Type::I64);
      unwrapped.push_back(b_.binary(OpKind::And, count, b_.i64(8 * ir::size_of(op.type) - 1)));
    }

    const auto [result, overflows] = saturated(op.kind, unwrapped);
    OpId differs = b_.both(counts, b_.either(overflows, b_.binary(OpKind::Ne, result, widened(id))));
    if (masks_low_bits(op)) {
      differs = b_.both(differs, b_.negation(any_far));
    } else {
      const bool may_cancel = op.kind == OpKind::Add || op.kind == OpKind::Sub;
      OpId stays_far = keeps_distance(op.kind) ? is_far(result) : b_.boolean(false);
      if (may_cancel) stays_far = b_.both(stays_far, b_.negation(all_far));
      is_lost = b_.either(is_lost, b_.both(any_far, b_.negation(stays_far)));
    }
    const OpId known = b_.binary(OpKind::Max, result, b_.i64(kLost + 1));
    return b_.select(is_lost, b_.i64(kLost), b_.select(differs, known, b_.i64(kSame)));
  }

  Inside reaches_inside(Shadowed coordinate, int length, OpId low, OpId high) {
    const OpId before = b_.binary(OpKind::Sub, low, b_.i64(length));
    const auto holds = [&](OpId first) {
      return b_.both(b_.binary(OpKind::Lt, before, first), b_.binary(OpKind::Lt, first, high));
    };
    const OpId is_lost = b_.binary(OpKind::Eq, shadow(coordinate), b_.i64(kLost));
    return {holds(coordinate.value), b_.either(is_lost, holds(without_wraps(coordinate)))};
  }

 private:
  struct Saturated {
    OpId result;
    OpId overflows;
  };

  OpId shadow(const Shadowed& operand) { return operand.shadow ? operand.shadow : b_.i64(kSame); }

  OpId is_far(OpId value) {
    return b_.either(b_.binary(OpKind::Le, value, b_.i64(-kFar)), b_.binary(OpKind::Le, b_.i64(kFar), value));
  }

  OpId widened(OpId value) {
    if (b_[value].type == ir::Type::U64)
      value = b_.binary(OpKind::Min, value, b_.integer(ir::Type::U64, INT64_MAX));
    return b_.convert(value, ir::Type::I64);
  }

  OpId without_wraps(const Shadowed& operand) {
    return b_.select(has_wrapped(b_, operand.shadow), shadow(operand), widened(operand.value));
  }

  // An operand that is further from 0 gives a result that is no nearer, where both are far.
  static bool keeps_distance(OpKind kind) {
    return kind == OpKind::Add || kind == OpKind::Sub || kind == OpKind::Mul || kind == OpKind::Neg ||
           kind == OpKind::Abs || kind == OpKind::Shl || kind == OpKind::Min || kind == OpKind::Max ||
           kind == OpKind::Convert || kind == OpKind::BitCast;
  }

  // A wrap leaves these as they would have been, as in a hash.
  bool masks_low_bits(const ir::Op& op) const {
    return op.kind == OpKind::And && std::ranges::any_of(op.operands, [&](OpId operand) {
             const std::optional<ir::Scalar> mask = ir::constant_of(b_.function(), operand);
             return mask && mask->bits <= UINT32_MAX;
           });
  }

  Saturated saturated(OpKind kind, const std::vector<OpId>& operands) {
    if (kind == OpKind::Convert || kind == OpKind::BitCast) return {operands.front(), b_.boolean(false)};
    const OpId result = b_.add(kind, ir::Type::I64, operands);
    OpId overflows = b_.negation(ir::test_exactness(b_, result));
    const bool divides = kind == OpKind::Div || kind == OpKind::CeilDiv || kind == OpKind::Rem;
    // A zero divisor has a check of its own.
    if (divides) overflows = b_.both(overflows, b_.binary(OpKind::Ne, operands.back(), b_.i64(0)));
    OpId sign = operands.size() == 1 ? b_.i64(0) : operands.front();
    if (kind == OpKind::Mul || divides) sign = b_.binary(OpKind::Xor, sign, operands.back());
    const OpId limit =
        b_.select(b_.binary(OpKind::Lt, sign, b_.i64(0)), b_.i64(INT64_MIN), b_.i64(INT64_MAX));
    return {b_.select(overflows, limit, result), overflows};
  }

  ir::Builder& b_;
};

}  // namespace

OpId has_wrapped(ir::Builder& builder, OpId shadow) {
  return shadow ? builder.binary(OpKind::Ne, shadow, builder.i64(kSame)) : builder.boolean(false);
}

OpId shadow_of_primitive(ir::Builder& builder, OpId primitive, std::span<const Shadowed> operands,
                         bool may_wrap) {
  return ShadowCode(builder).of_primitive(primitive, operands, may_wrap);
}

Inside reaches_inside(ir::Builder& builder, Shadowed coordinate, int length, OpId low, OpId high) {
  return ShadowCode(builder).reaches_inside(coordinate, length, low, high);
}

}  // namespace safecuda::checker
