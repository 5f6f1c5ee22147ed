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
    const ir::Op& op = b_.function()[id];
    if (op.kind == OpKind::Select) return select(operands[0].value, shadow(operands[1]), shadow(operands[2]));
    const bool shifts = op.kind == OpKind::Shl || op.kind == OpKind::Shr;
    OpId counts = b_.boolean(may_wrap);
    OpId is_lost = b_.boolean(false);
    OpId any_far = is_lost;
    OpId all_far = b_.boolean(true);
    std::vector<OpId> unwrapped;
    for (const Shadowed& operand : operands.first(shifts ? 1 : operands.size())) {
      unwrapped.push_back(without_wraps(operand));
      const OpId wrapped = has_wrapped(b_, operand.shadow);
      const OpId far = operand.shadow ? both(wrapped, is_far(operand.shadow)) : wrapped;
      counts = either(counts, wrapped);
      is_lost = either(is_lost, b_.binary(OpKind::Eq, shadow(operand), number(kLost)));
      any_far = either(any_far, far);
      all_far = both(all_far, far);
    }
    if (shifts) {
      const OpId count = b_.convert(operands[1].value, ir::Type::I64);
      unwrapped.push_back(b_.binary(OpKind::And, count, number(8 * ir::size_of(op.type) - 1)));
    }

    const auto [result, overflows] = saturated(op.kind, unwrapped);
    OpId differs = both(counts, either(overflows, b_.binary(OpKind::Ne, result, widened(id))));
    if (masks_low_bits(op)) {
      differs = both(differs, negation(any_far));
    } else {
      const bool may_cancel = op.kind == OpKind::Add || op.kind == OpKind::Sub;
      OpId stays_far = keeps_distance(op.kind) ? is_far(result) : b_.boolean(false);
      if (may_cancel) stays_far = both(stays_far, negation(all_far));
      is_lost = either(is_lost, both(any_far, negation(stays_far)));
    }
    const OpId known = b_.binary(OpKind::Max, result, number(kLost + 1));
    return select(is_lost, number(kLost), select(differs, known, number(kSame)));
  }

  Inside reaches_inside(Shadowed coordinate, int length, OpId low, OpId high) {
    const OpId before = b_.binary(OpKind::Sub, low, number(length));
    const auto holds = [&](OpId first) {
      return both(b_.binary(OpKind::Lt, before, first), b_.binary(OpKind::Lt, first, high));
    };
    const OpId is_lost = b_.binary(OpKind::Eq, shadow(coordinate), number(kLost));
    return {holds(coordinate.value), either(is_lost, holds(without_wraps(coordinate)))};
  }

 private:
  struct Saturated {
    OpId result;
    OpId overflows;
  };

  OpId number(ir::Wide value) { return b_.integer(ir::Type::I64, value); }
  OpId both(OpId one, OpId other) { return b_.binary(OpKind::And, one, other); }
  OpId either(OpId one, OpId other) { return b_.binary(OpKind::Or, one, other); }
  OpId negation(OpId condition) { return b_.primitive(OpKind::Not, ir::Type::Bool, {condition}); }
  OpId select(OpId condition, OpId then, OpId otherwise) {
    return b_.primitive(OpKind::Select, ir::Type::I64, {condition, then, otherwise});
  }
  OpId shadow(const Shadowed& operand) { return operand.shadow ? operand.shadow : number(kSame); }

  OpId is_far(OpId value) {
    return either(b_.binary(OpKind::Le, value, number(-kFar)), b_.binary(OpKind::Le, number(kFar), value));
  }

  OpId widened(OpId value) {
    if (b_.function()[value].type == ir::Type::U64)
      value = b_.binary(OpKind::Min, value, b_.integer(ir::Type::U64, INT64_MAX));
    return b_.convert(value, ir::Type::I64);
  }

  OpId without_wraps(const Shadowed& operand) {
    return select(has_wrapped(b_, operand.shadow), shadow(operand), widened(operand.value));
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
    if (kind == OpKind::Convert || kind == OpKind::BitCast) return {operands[0], b_.boolean(false)};
    const OpId result = b_.add(kind, ir::Type::I64, operands);
    OpId overflows = negation(ir::test_exactness(b_, result));
    const bool divides = kind == OpKind::Div || kind == OpKind::CeilDiv || kind == OpKind::Rem;
    // A zero divisor has a check of its own.
    if (divides) overflows = both(overflows, b_.binary(OpKind::Ne, operands[1], number(0)));
    OpId sign = operands.size() == 1 ? number(0) : operands[0];
    if (kind == OpKind::Mul || divides) sign = b_.binary(OpKind::Xor, sign, operands[1]);
    const OpId limit = select(b_.binary(OpKind::Lt, sign, number(0)), number(INT64_MIN), number(INT64_MAX));
    return {select(overflows, limit, result), overflows};
  }

  ir::Builder& b_;
};

}  // namespace

OpId has_wrapped(ir::Builder& builder, OpId shadow) {
  return shadow ? builder.binary(OpKind::Ne, shadow, builder.integer(ir::Type::I64, kSame))
                : builder.boolean(false);
}

OpId shadow_of_primitive(ir::Builder& builder, OpId primitive, std::span<const Shadowed> operands,
                         bool may_wrap) {
  return ShadowCode(builder).of_primitive(primitive, operands, may_wrap);
}

Inside reaches_inside(ir::Builder& builder, Shadowed coordinate, int length, OpId low, OpId high) {
  return ShadowCode(builder).reaches_inside(coordinate, length, low, high);
}

}  // namespace safecuda::checker
