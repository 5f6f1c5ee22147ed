#include "ir/build/exactness.h"

#include <algorithm>

#include "ir/evaluate/primitive.h"

namespace safecuda::ir {
namespace {

// No test wraps itself, and all but that of two variables' product are linear, which suits the checker.
class ExactnessTest {
 public:
  ExactnessTest(Builder& builder, OpId primitive) : b_(builder), result_(primitive) {}

  OpId write() {
    const OpKind kind = op_.kind;
    if (kind == OpKind::Convert) return between(left_, min_of(op_.type), max_of(op_.type));
    if (kind == OpKind::Add || kind == OpKind::Sub) return of_sum();
    if (kind == OpKind::Mul) return of_product();
    if (kind == OpKind::Neg || kind == OpKind::Abs) return differs(left_, min_of(op_.type));
    if (kind == OpKind::Shl) return b_.binary(OpKind::Eq, b_.binary(OpKind::Shr, result_, right_), left_);
    if (kind == OpKind::Rem) return differs(right_, 0);
    if (kind == OpKind::Div || kind == OpKind::CeilDiv)
      return b_.both(differs(right_, 0), is_no_negated_least(left_, right_));
    return b_.boolean(true);
  }

 private:
  OpId number(Wide value) { return b_.integer(op_.type, value); }
  OpId differs(OpId value, Wide from) { return b_.binary(OpKind::Ne, value, number(from)); }

  OpId is_no_negated_least(OpId value, OpId factor) {
    const std::optional<Scalar> known = constant_of(b_.function(), factor);
    if (!is_signed_integer(op_.type) || (known && integer_value(*known) != -1)) return b_.boolean(true);
    return b_.either(differs(value, min_of(op_.type)), differs(factor, -1));
  }

  OpId between(OpId value, Wide low, Wide high) {
    const Type type = b_.function()[value].type;
    OpId inside = b_.boolean(true);
    if (low > min_of(type)) inside = b_.binary(OpKind::Le, b_.integer(type, low), value);
    if (high < max_of(type)) inside = b_.both(inside, b_.binary(OpKind::Le, value, b_.integer(type, high)));
    return inside;
  }

  OpId of_sum() {
    const bool adds = op_.kind == OpKind::Add;
    const auto limit = [&](Wide end, OpKind side) {
      const OpId toward_end = b_.binary(side, right_, number(0));
      return b_.binary(adds ? OpKind::Sub : OpKind::Add, number(end), toward_end);
    };
    const OpId low = b_.binary(OpKind::Le, limit(min_of(op_.type), adds ? OpKind::Min : OpKind::Max), left_);
    return b_.both(low,
                   b_.binary(OpKind::Le, left_, limit(max_of(op_.type), adds ? OpKind::Max : OpKind::Min)));
  }

  OpId of_product() {
    for (const auto& [value, other] : {std::pair{left_, right_}, {right_, left_}}) {
      const std::optional<Scalar> known = constant_of(b_.function(), other);
      if (!known) continue;
      const Wide factor = integer_value(*known);
      if (factor == 0) return b_.boolean(true);
      const Wide one = min_of(op_.type) / factor;
      const Wide another = max_of(op_.type) / factor;
      return between(value, std::min(one, another), std::max(one, another));
    }
    const OpId divides_back = b_.binary(OpKind::Eq, b_.binary(OpKind::Div, result_, left_), right_);
    const OpId fits = b_.either(b_.binary(OpKind::Eq, left_, number(0)), divides_back);
    return b_.both(fits, is_no_negated_least(right_, left_));
  }

  Builder& b_;
  OpId result_;
  const Op& op_ = b_[result_];
  OpId left_ = op_.operands.front();
  OpId right_ = op_.operands.back();
};

}  // namespace

OpId test_exactness(Builder& builder, OpId primitive) { return ExactnessTest(builder, primitive).write(); }

}  // namespace safecuda::ir
