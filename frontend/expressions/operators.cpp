#include "frontend/expressions/operators.h"

#include "frontend/calls/overloads.h"
#include "frontend/tiles/elements.h"
#include "frontend/values/arithmetic.h"
#include "frontend/values/conversions.h"
#include "frontend/values/places.h"
#include "frontend/values/storage.h"

namespace safecuda::frontend {
namespace {

// Gives the place. An element is not read again, so it gives its value, as const: no write may go to a copy.
Value assign(Context& cx, const Expr& expr, const Value& place, Value stored) {
  store(cx, place, stored, place.is<View>() ? expr.operands[0]->span : expr.span);
  stored.add_const(true);
  return place.is<View>() ? stored : place;
}

Value operate_on_numbers(Context& cx, Operator op, const Arguments& operands, Span span) {
  const Value& left = operands[0].value;
  const Value& right = operands[1].value;
  const OpKind kind = *traits_of(op).kind;
  const bool compares = is_of(kind, ir::OpClass::Comparison);
  const bool is_bitwise = is_of(kind, ir::OpClass::Bitwise);
  const bool shifts = op == Operator::ShiftLeft || op == Operator::ShiftRight;
  const bool same_type = left.is<RValue>() && right.is<RValue>() && left.type() == right.type();
  if (same_type && is_bitwise && left.type() == type_of(cx, ir::Type::Bool)) {
    const OpId truth = cx.ir.at(span).binary(kind, left.scalar(), right.scalar());
    return number(cx, cx.ir.convert(truth, ir::Type::I32));
  }
  const bool is_scoped = same_type && compares && left.type()->is_scoped;
  ir::Type type = is_scoped ? left.type()->scalar : operation_type(cx, kind, operands);
  if (ir::is_float(type) && (is_bitwise || shifts || op == Operator::Percent))
    fail(cx, span, "`{}` takes integers", spell(op), Fix{op == Operator::Percent ? "use `fmod`" : ""});
  if (shifts) type = operation_type(cx, kind, std::span(operands).first(1));
  std::vector<OpId> converted;
  for (const Argument& operand : operands)
    converted.push_back(is_scoped ? operand.value.scalar() : convert(cx, operand, type));
  if (op == Operator::Greater || op == Operator::GreaterEqual) std::swap(converted[0], converted[1]);
  return number(cx, compute(cx, kind, compares ? ir::Type::Bool : type, std::move(converted), span));
}

Value operate(Context& cx, Operator op, const Arguments& operands, Span span) {
  if (std::optional<Value> result = call_operator(cx, spell(op), operands, span)) return *result;
  const Argument& left = operands[0];
  const Argument& right = operands[1];
  if (has_tile(operands)) {
    if (const Argument& other = left.value.is_tile() ? right : left; other.value.is_array()) {
      fail(cx, other.span, "`{}` is an array, which does not mix with a tile", other.span,
           Fix{"`load` it into a tile first"});
    }
    return by_element(cx, operands, [&](const Arguments& x) { return operate(cx, op, x, span); }, span);
  }
  if (left.value.is_array() != right.value.is_array() &&
      (op == Operator::Plus || (op == Operator::Minus && left.value.is_array()))) {
    const auto& [array, distance] = left.value.is_array() ? std::tie(left, right) : std::tie(right, left);
    const OpId steps = cx.ir.at(span).convert(to_integer(cx, distance, "an offset"), ir::Type::I64);
    View moved = array.value.view();
    moved.advance(cx.ir, op == Operator::Plus ? steps : cx.ir.primitive(OpKind::Neg, ir::Type::I64, {steps}));
    return moved;
  }
  return keep_untyped(operands, operate_on_numbers(cx, op, operands, span));
}

Value evaluate_comma(Context& cx, const Expr& expr) {
  if (cx.mode.is_exact()) {
    fail(cx, expr.span, "in an extent, the grid or `requires`, a comma would drop what is before it",
         Fix{"write one number, or join conditions with `&&`"});
  }
  const Expr& left = *expr.operands[0];
  const auto [dropped, span, code] = deferred(cx, left.span, [&] { return evaluate(cx, left); });
  cx.ir.append(code);
  if (dropped.is_data() && is_speculable(cx, code)) {
    warn(cx, Code::Type, left.span, "the comma drops `{}`, which has no effect", left.span,
         Fix{"remove it, or join conditions with `&&`"});
  }
  return evaluate(cx, *expr.operands[1]);
}

Value apply_prefix(Context& cx, const Expr& expr, const Arguments& operands) {
  if (std::optional<Value> result = call_operator(cx, spell(expr.op), operands, expr.span)) return *result;
  const Argument& operand = operands[0];
  if (expr.op == Operator::Star) {
    if (operand.value.is_array() || operand.value.is<Address>())
      return subscript(cx, operand.value, cx.ir.i64(0), expr.span);
    fail(cx, expr.span, "`{}` is {}, and not a pointer", operand.span, operand.value);
  }
  if (operand.value.is_tile())
    return by_element(cx, operands, [&](const Arguments& x) { return apply_prefix(cx, expr, x); }, expr.span);
  if (expr.op == Operator::Not) {
    const OpId test = convert(cx, operand, ir::Type::Bool);
    return number(cx, cx.ir.at(expr.span).negation(test));
  }
  const ir::Type type = arithmetic_type(cx, operands);
  if (expr.op == Operator::Tilde && ir::is_float(type)) fail(cx, expr.span, "`~` takes an integer");
  OpId value = convert(cx, operand, type);
  if (expr.op != Operator::Plus)
    value = compute(cx, expr.op == Operator::Minus ? OpKind::Neg : OpKind::Not, type, {value}, expr.span);
  return keep_untyped(operands, number(cx, value));
}

Value short_circuit(Context& cx, const Expr& expr) {
  const bool is_and = expr.op == Operator::LogicalAnd;
  const OpKind kind = is_and ? OpKind::And : OpKind::Or;
  const auto operand = [&](size_t i) { return operand_of(cx, *expr.operands[i]); };
  // With a tile, both sides are evaluated.
  const auto of_tiles = [&](const Arguments& sides) {
    const auto rule = [&](const Arguments& x) {
      const OpId first = convert(cx, x[0], ir::Type::Bool);
      return number(cx, cx.ir.binary(kind, first, convert(cx, x[1], ir::Type::Bool)));
    };
    return by_element(cx, sides, rule, expr.span);
  };
  const Argument first = operand(0);
  if (first.value.is_tile()) return of_tiles({first, operand(1)});
  const OpId left = convert(cx, first, ir::Type::Bool);
  const auto goes_on = [&] { return is_and ? left : cx.ir.at(expr.span).negation(left); };
  const Evaluation on_its_path = evaluation_where(cx, goes_on);
  const auto [second, span, code] = deferred(cx, expr.operands[1]->span, [&] {
    const Override narrowed(cx.mode.evaluation, on_its_path);
    const Argument given = operand(1);
    return given.value.is_tile() ? given.value : number(cx, convert(cx, given, ir::Type::Bool));
  });
  if (second.is_tile()) {
    cx.ir.append(code);
    return of_tiles({first, {second, span}});
  }
  cx.ir.at(expr.span);
  if (cx.ir.integer_of(left) == (is_and ? 0 : 1)) return number(cx, left);
  if (cx.ir.constant_of(left) || is_speculable(cx, code)) {
    cx.ir.append(code);
    return number(cx, cx.ir.binary(kind, left, second.scalar()));
  }
  const OpId result = cx.ir.variable(quote(cx, expr.span), left);
  cx.ir.branch(goes_on(), [&] {
    cx.ir.append(code);
    cx.ir.set(result, second.scalar());
  });
  return number(cx, cx.ir.get(result));
}

}  // namespace

Value evaluate_binary(Context& cx, const Expr& expr) {
  if (expr.op == Operator::LogicalAnd || expr.op == Operator::LogicalOr) return short_circuit(cx, expr);
  if (is_comma(expr)) return evaluate_comma(cx, expr);
  return operate(cx, expr.op, {operand_of(cx, *expr.operands[0]), operand_of(cx, *expr.operands[1])},
                 expr.span);
}

Value evaluate_prefix(Context& cx, const Expr& expr) {
  const Expr& inner = *expr.operands[0];
  if (expr.op == Operator::Increment || expr.op == Operator::Decrement) return evaluate_increment(cx, expr);
  if (expr.op == Operator::Ampersand) return address_of(cx, evaluate(cx, inner), expr.span);
  return apply_prefix(cx, expr, {operand_of(cx, inner)});
}

Value evaluate_assignment(Context& cx, const Expr& expr) {
  const Expr& target = *expr.operands[0];
  const Expr& source = *expr.operands[1];
  const bool is_plain = expr.op == Operator::None;
  Value place = evaluate(cx, target);
  // Only `from_tile` gives an array's values.
  if (place.is_array() && !place.is_const() && is_plain && source.kind == ExprKind::Call) {
    const Value row = rvalue(cx, source);
    if (!row.is<RValue>() || row.type()->kind != TypeKind::Array) check_assignable(cx, place, target.span);
    check_writable(cx, place.view(), target.span);
    store(cx, place, convert(cx, row, array_type_of(cx, place.view(), target.span), source.span),
          target.span);
    return {};
  }
  check_assignable(cx, place, target.span);
  if (!is_plain) place = settle(cx, std::move(place), target.span);
  const Argument old{is_plain ? Value{} : load(cx, place, target.span), target.span};
  const Argument given = operand_of(cx, source);
  if (place.is_struct() && (!is_plain || find_in(*place.type()->members, "operator="))) {
    place = settle(cx, std::move(place), target.span);
    const auto result =
        call_operator(cx, fmt::format("{}=", spell(expr.op)), {{place, target.span}, given}, expr.span);
    if (result) return is_plain ? *result : place;
  }
  const Value value =
      is_plain ? convert(cx, given.value, place.type(), source.span)
               : convert(cx, operate(cx, expr.op, {old, given}, expr.span), place.type(), expr.span);
  return assign(cx, expr, place, value);
}

Value evaluate_increment(Context& cx, const Expr& expr) {
  const Expr& target = *expr.operands[0];
  Value place = evaluate(cx, target);
  if (place.is_struct()) {
    Arguments operands = {{settle(cx, place, target.span), target.span}};
    if (expr.kind == ExprKind::Postfix) operands.push_back({number(cx, cx.ir.i32(0)), expr.span});
    if (std::optional<Value> result = call_operator(cx, spell(expr.op), operands, expr.span)) return *result;
  }
  check_assignable(cx, place, target.span);
  const Type* counted = place.is_tile() ? place.type()->element : place.type();
  if (counted->kind != TypeKind::Scalar || counted->scalar == ir::Type::Bool)
    fail(cx, expr.span, "`{}` does not apply to {}", spell(expr.op), place);
  place = settle(cx, std::move(place), target.span);
  const Argument old{load(cx, place, target.span), target.span};
  const Operator op = expr.op == Operator::Increment ? Operator::Plus : Operator::Minus;
  const Value next = operate(cx, op, {old, {number(cx, cx.ir.i32(1)), expr.span}}, expr.span);
  const Value stored = assign(cx, expr, place, convert(cx, next, place.type(), expr.span));
  return expr.kind == ExprKind::Prefix ? stored : old.value;
}

Value evaluate_conditional(Context& cx, const Expr& expr) {
  const auto operand = [&](size_t i) { return operand_of(cx, *expr.operands[i]); };
  const Argument chooser = operand(0);
  if (chooser.value.is_tile()) return where(cx, {chooser, operand(1), operand(2)}, expr.span);
  const OpId test = convert(cx, chooser, ir::Type::Bool);
  bool are_places = true;
  const auto side = [&](size_t i) {
    return [&, i] {
      const Value value = evaluate(cx, *expr.operands[i]);
      are_places &= value.is_place();
      return load(cx, value, expr.operands[i]->span);
    };
  };
  Value chosen = choose(cx, test, side(1), side(2), expr.span);
  // In C++ a write to it would reach the chosen place.
  chosen.add_const(are_places);
  return chosen;
}

}  // namespace safecuda::frontend
