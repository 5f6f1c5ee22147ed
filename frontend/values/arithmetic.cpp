#include "frontend/values/arithmetic.h"

#include <algorithm>

#include "frontend/passes/passes.h"
#include "frontend/values/conversions.h"
#include "frontend/values/places.h"
#include "ir/evaluate/primitive.h"

namespace safecuda::frontend {
namespace {

// Of a number or of a tile's elements. Void for anything else.
ir::Type number_type(const Value& value) {
  return value.is<RValue>() ? value.type()->leaf_scalar() : ir::Type::Void;
}

// Brings both sides of a choice to one type, and gives whether the result is untyped.
bool unify(Context& cx, std::array<Argument, 2>& sides, Span span) {
  const Value& first = sides[0].value;
  const Value& second = sides[1].value;
  const Type* common = nullptr;
  if (first.type() != second.type() && first.is_number() && second.is_number())
    common = type_of(cx, arithmetic_type(cx, sides));
  if (first.type() != second.type() && first.is_tile() && second.is_tile() &&
      first.is_untyped() != second.is_untyped()) {
    const Type* typed = first.is_untyped() ? second.type() : first.type();
    if (ir::is_float(typed->element->scalar)) common = typed;
  }
  const bool is_untyped = keep_untyped(sides, RValue{common ? common : first.type()}).is_untyped();
  for (Argument& side : sides) {
    if (common) cx.ir.within(side.code, [&] { side.value = convert(cx, side.value, common, span); });
  }
  return is_untyped;
}

}  // namespace

Value keep_untyped(std::span<const Argument> operands, Value result) {
  ir::Type widest = ir::Type::Void;
  for (const Argument& operand : operands) {
    const ir::Type type = number_type(operand.value);
    if (operand.value.is_untyped()) {
      widest = std::max(widest, type);
    } else if (ir::is_float(type)) {
      return result;
    }
  }
  result.set_untyped(ir::is_float(widest) && number_type(result) == widest);
  return result;
}

bool is_division(OpKind kind) {
  return kind == OpKind::Div || kind == OpKind::Rem || kind == OpKind::CeilDiv;
}

ir::Type arithmetic_type(Context& cx, std::span<const Argument> operands) {
  std::optional<ir::Type> type;
  std::optional<ir::Type> untyped;
  for (const auto& [value, span, code] : operands) {
    if (!value.is_number() || value.type()->is_scoped) {
      fail(cx, span, "`{}` is {}, and a number is needed here", span, value,
           Fix{fix_for_missing_index(value)});
    }
    const ir::Type own = value.type()->scalar;
    if (ir::is_float(own) && ir::size_of(own) == 1) {
      fail(cx, span, "there is no arithmetic on `{}`", value.type(),
           Fix{"convert it to `float` or `half` first"});
    }
    std::optional<ir::Type>& so_far = value.is_untyped() ? untyped : type;
    so_far = common_type(so_far.value_or(own), own);
  }
  if (type && ir::is_float(*type)) return *type;
  if (untyped) return *untyped;
  return cx.mode.is_exact() ? ir::Type::I64 : *type;
}

ir::Type operation_type(Context& cx, OpKind kind, std::span<const Argument> operands) {
  const ir::Type type = arithmetic_type(cx, operands);
  const bool may_leave = kind == OpKind::Add || kind == OpKind::Sub || kind == OpKind::Mul ||
                         kind == OpKind::Shl || kind == OpKind::Abs;
  if (!cx.mode.is_exact() || type != ir::Type::I64 || may_leave) return type;
  const auto is_u64 = [](const Argument& operand) { return operand.value.type()->scalar == ir::Type::U64; };
  const auto may_be_negative = [&](const Argument& operand) {
    return ir::is_signed_integer(operand.value.type()->scalar) &&
           cx.ir.integer_of(operand.value.scalar()).value_or(-1) < 0;
  };
  return std::ranges::any_of(operands, is_u64) && std::ranges::none_of(operands, may_be_negative)
             ? ir::Type::U64
             : type;
}

OpId compute(Context& cx, OpKind kind, ir::Type type, std::vector<OpId> operands, Span span) {
  cx.ir.at(span);
  const bool divides = ir::is_integer(type) && is_division(kind);
  OpId& divisor = operands.back();
  if (divides && !cx.mode.is_exact()) {
    check(cx, cx.ir.binary(OpKind::Ne, divisor, 0),
          {.message = {"this divides by zero"},
           .fix = "test the divisor first, or rule out 0 with `requires`"});
  }
  if (cx.mode.is_exact() && ir::is_integer(type) && operands.size() <= 2) {
    if (divides && cx.mode.exact_path() && cx.ir.integer_of(divisor).value_or(0) == 0)
      divisor = cx.ir.select(cx.mode.exact_path(), divisor, cx.ir.integer(type, 1));
    const std::optional<ir::Scalar> left = cx.ir.constant_of(operands.front());
    const std::optional<ir::Scalar> right = cx.ir.constant_of(operands.back());
    if (left && right && !ir::is_exact({kind, type, right->type}, left->bits, right->bits))
      fail(cx, Code::Overflow, span, "`{}` overflows or divides by zero", span);
    // What folds to an operand is exact already.
    const auto next = static_cast<int32_t>(cx.function.ops.size());
    const OpId result = cx.ir.primitive(kind, type, std::move(operands));
    if (result.index >= next) cx.exact_paths[result] = cx.mode.exact_path();
    return result;
  }
  // In C++ a conversion of a constant is a constant, and a sum or a product that overflows is not.
  return kind == OpKind::Convert ? cx.ir.primitive(kind, type, std::move(operands))
                                 : fold_unless_it_wraps(cx.ir, kind, type, std::move(operands));
}

Evaluation evaluation_where(Context& cx, const std::function<OpId()>& holds) {
  if (!cx.mode.is_exact()) return cx.mode.evaluation;
  return Exactly{cx.mode.exact_path() ? cx.ir.both(cx.mode.exact_path(), holds()) : holds()};
}

Value choose(Context& cx, OpId test, const std::function<Value()>& then,
             const std::function<Value()>& otherwise, Span span) {
  const auto side = [&](const std::function<Value()>& produce, const std::function<OpId()>& holds) {
    const Override narrowed(cx.mode.evaluation, evaluation_where(cx, holds));
    return deferred(cx, span, produce);
  };
  std::array sides = {side(then, [&] { return test; }),
                      side(otherwise, [&] { return cx.ir.negation(test); })};
  const Value& first = sides[0].value;
  const Value& second = sides[1].value;
  const std::optional<ir::Wide> known = cx.ir.integer_of(test);
  const bool are_data = first.is<RValue>() && second.is<RValue>();
  const bool is_untyped = are_data && unify(cx, sides, span);
  const bool may_run_both = is_speculable(cx, sides[0].code) && is_speculable(cx, sides[1].code);
  if (!known && may_run_both && first.is_array() && second.is_array() &&
      first.view().can_select(second.view())) {
    for (const Argument& side : sides) cx.ir.append(side.code);
    View view = first.view();
    view.select(cx.ir.at(span), test, second.view());
    return view;
  }
  if (type_of(cx, first) != type_of(cx, second) || (!known && !are_data && !first.is<Nothing>())) {
    fail(cx, span, "`?:` cannot choose between {} and {}", first, second,
         Fix{first.is_array() ? "choose between their elements, or make them two rows of one array" : ""});
  }
  if (known) {
    Argument& chosen = sides.at(*known ? 0 : 1);
    cx.ir.append(chosen.code);
    chosen.value.set_untyped(is_untyped);
    return chosen.value;
  }
  std::vector<OpId> scalars;
  cx.ir.at(span);
  if (may_run_both && !type_of(cx, first)->has_tile) {
    for (const Argument& side : sides) cx.ir.append(side.code);
    for (size_t i = 0; i < first.scalars().size(); i++)
      scalars.push_back(cx.ir.select(test, first.scalars()[i], second.scalars()[i]));
  } else {
    for (const OpId scalar : first.scalars())
      scalars.push_back(cx.ir.variable(quote(cx, span), cx.ir.zero_like(scalar)));
    const auto assign = [&](const Argument& side) {
      cx.ir.append(side.code);
      for (size_t i = 0; i < scalars.size(); i++) cx.ir.set(scalars[i], side.value.scalars()[i]);
    };
    cx.ir.branch(test, [&] { assign(sides[0]); }, [&] { assign(sides[1]); });
    for (OpId& scalar : scalars) scalar = cx.ir.get(scalar);
  }
  return are_data ? RValue{first.type(), std::move(scalars), false, is_untyped} : Value{};
}

}  // namespace safecuda::frontend
