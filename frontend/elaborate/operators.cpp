// Elaborates operators, with C++'s conversions and an order of evaluation from left to right.
#include <fmt/format.h>

#include <algorithm>

#include "frontend/tiles/tiles.h"
#include "ir/primitive.h"

namespace safecuda::frontend {
namespace {

struct Operator {
  std::string_view text;
  OpKind kind;
  bool takes_floats = true;
  bool swaps = false;
};

constexpr Operator kOperators[] = {{"+", OpKind::Add},
                                   {"-", OpKind::Sub},
                                   {"*", OpKind::Mul},
                                   {"/", OpKind::Div},
                                   {"%", OpKind::Rem, false},
                                   {"&", OpKind::And, false},
                                   {"|", OpKind::Or, false},
                                   {"^", OpKind::Xor, false},
                                   {"<<", OpKind::Shl, false},
                                   {">>", OpKind::Shr, false},
                                   {"==", OpKind::Eq},
                                   {"!=", OpKind::Ne},
                                   {"<", OpKind::Lt},
                                   {"<=", OpKind::Le},
                                   {">", OpKind::Lt, true, true},
                                   {">=", OpKind::Le, true, true}};

bool is_struct(const Value& value) { return value.is_data() && value.type->kind == TypeKind::Struct; }

// What an assignment gives. An element is not read again, so its value is const: no write may go to a copy.
Value after_store(const Value& place, Value stored) {
  stored.is_const = true;
  return place.kind == ValueKind::Memory ? stored : place;
}

bool are_of_one_array(const Value& left, const Value& right) {
  if (!left.is_array() || !right.is_array() || left.type != right.type) return false;
  const auto are_alike = [](const Axis& one, const Axis& other) { return !one.extent == !other.extent; };
  const auto level_of = [](const View& view) {
    return std::tie(view.level.unit, view.level.least, view.level.most);
  };
  return left.view->arrays == right.view->arrays && left.view->indexed == right.view->indexed &&
         level_of(*left.view) == level_of(*right.view) &&
         std::ranges::equal(left.view->axes, right.view->axes, are_alike);
}

Value select_view(Emitter& ir, OpId condition, Value then, const Value& otherwise) {
  auto view = std::make_shared<View>(*then.view);
  view->guard = ir.select(condition, view->guard, otherwise.view->guard);
  view->hidden = std::max(view->hidden, otherwise.view->hidden);
  for (size_t i = 0; i < view->axes.size(); i++) {
    Axis& axis = view->axes[i];
    const Axis& other = otherwise.view->axes[i];
    axis.origin = ir.select(condition, axis.origin, other.origin);
    axis.offset = ir.select(condition, axis.offset, other.offset);
    axis.extent = ir.select(condition, axis.extent, other.extent);
    axis.is_pointer |= other.is_pointer;
  }
  then.is_const |= otherwise.is_const;
  then.view = std::move(view);
  return then;
}

}  // namespace

// The type that these numbers are converted to before they are combined.
ir::Type Elaborator::arithmetic_type(std::span<const Argument> operands) {
  std::optional<ir::Type> type;
  std::optional<ir::Type> untyped;
  for (const auto& [value, span, code] : operands) {
    if (value.kind != ValueKind::Scalars || !value.type->is_number() || value.type->is_scoped) {
      fail(Code::Type, span,
           fmt::format("`{}` is {}, and a number is needed here", quote(span), describe(value)),
           fix_for_missing_index(value));
    }
    const ir::Type own = value.type->scalar;
    if (ir::is_float(own) && ir::size_of(own) == 1) {
      fail(Code::Type, span, fmt::format("there is no arithmetic on `{}`", value.type->name),
           "convert it to `float` or `half` first");
    }
    std::optional<ir::Type>& so_far = value.is_untyped ? untyped : type;
    so_far = common_type(so_far.value_or(own), own);
  }
  if (type && ir::is_float(*type)) return *type;
  if (untyped) return *untyped;
  return mode_.is_exact ? ir::Type::I64 : *type;
}

// An exact expression computes in `long`, which holds only half of the values of a `uint64_t`. An operation
// that cannot leave the range of its operands keeps that type, unless one of them may be negative.
ir::Type Elaborator::operation_type(OpKind kind, std::span<const Argument> operands) {
  const ir::Type type = arithmetic_type(operands);
  const bool may_leave = kind == OpKind::Add || kind == OpKind::Sub || kind == OpKind::Mul ||
                         kind == OpKind::Shl || kind == OpKind::Abs;
  if (!mode_.is_exact || type != ir::Type::I64 || may_leave) return type;
  const auto is_u64 = [](const Argument& operand) { return operand.value.type->scalar == ir::Type::U64; };
  const auto may_be_negative = [&](const Argument& operand) {
    return ir::is_signed_integer(operand.value.type->scalar) &&
           ir_.integer_of(operand.value.scalar()).value_or(-1) < 0;
  };
  return std::ranges::any_of(operands, is_u64) && std::ranges::none_of(operands, may_be_negative)
             ? ir::Type::U64
             : type;
}

// A primitive, with the check that a divisor needs.
OpId Elaborator::compute(OpKind kind, ir::Type type, std::vector<OpId> operands, Span span) {
  ir_.at(span);
  const bool divides =
      ir::is_integer(type) && (kind == OpKind::Div || kind == OpKind::Rem || kind == OpKind::CeilDiv);
  if (divides && !mode_.is_exact) {
    check(
        ir_.binary(OpKind::Ne, operands[1], ir_.zero(type)),
        {.message = {"this divides by zero"}, .fix = "test the divisor first, or rule out 0 with `requires`"},
        {});
  }
  if (mode_.is_exact && ir::is_integer(type) && operands.size() <= 2) {
    if (divides && mode_.exact_path && ir_.integer_of(operands[1]).value_or(0) == 0) {
      operands[1] = ir_.select(mode_.exact_path, operands[1], ir_.integer(type, 1));
    }
    const std::optional<ir::Scalar> left = ir_.constant_of(operands.front());
    const std::optional<ir::Scalar> right = ir_.constant_of(operands.back());
    if (left && right && !ir::is_exact({kind, type, right->type}, left->bits, right->bits)) {
      fail(Code::Overflow, span, fmt::format("`{}` overflows or divides by zero", quote(span)));
    }
    // What folds to an operand is exact already.
    const auto next = static_cast<int32_t>(ir_.function().ops.size());
    const OpId result = ir_.primitive(kind, type, std::move(operands));
    if (result.index >= next) exact_paths_[result] = mode_.exact_path;
    return result;
  }
  // In C++ a conversion of a constant is a constant, and a sum or a product that overflows is not.
  return kind == OpKind::Convert ? ir_.primitive(kind, type, std::move(operands))
                                 : ir_.unless_it_wraps(kind, type, std::move(operands));
}

Value Elaborator::operate(std::string_view op, const Argument& left, const Argument& right, Span span) {
  if (is_struct(left.value) || is_struct(right.value)) {
    if (std::optional<Value> result = call_operator(op, {left, right}, span)) return *result;
  }
  if (is_tile(left.value) || is_tile(right.value)) {
    if (const Argument& other = is_tile(left.value) ? right : left; other.value.is_array()) {
      fail(Code::Type, other.span,
           fmt::format("`{}` is an array, which does not mix with a tile", quote(other.span)),
           "`load` it into a tile first");
    }
    return by_element(
        *this, {left, right}, [&](const Arguments& x) { return operate(op, x[0], x[1], span); }, span);
  }
  if (left.value.is_array() != right.value.is_array() &&
      (op == "+" || (op == "-" && left.value.is_array()))) {
    const auto& [array, distance] = left.value.is_array() ? std::tie(left, right) : std::tie(right, left);
    const OpId steps = ir_.at(span).convert(integer(distance, "an offset"), ir::Type::I64);
    return advance(array.value, op == "+" ? steps : ir_.primitive(OpKind::Neg, ir::Type::I64, {steps}), span);
  }
  return keep_untyped(std::array{left, right}, operate_on_numbers(op, left, right, span));
}

Value Elaborator::operate_on_numbers(std::string_view op, const Argument& left, const Argument& right,
                                     Span span) {
  const Operator& entry = *std::ranges::find(kOperators, op, &Operator::text);
  const bool compares = is_of(entry.kind, ir::OpClass::Comparison);
  const bool is_bitwise = is_of(entry.kind, ir::OpClass::Bitwise);
  const bool same_type = left.value.kind == ValueKind::Scalars && right.value.kind == ValueKind::Scalars &&
                         left.value.type == right.value.type;
  if (same_type && is_bitwise && left.value.type == type_of(ir::Type::Bool)) {
    return number(ir_.convert(ir_.at(span).binary(entry.kind, left.value.scalar(), right.value.scalar()),
                              ir::Type::I32));
  }
  const std::array operands = {left, right};
  const bool is_scoped = same_type && compares && left.value.type->is_scoped;
  ir::Type type = is_scoped ? left.value.type->scalar : operation_type(entry.kind, operands);
  if (ir::is_float(type) && !entry.takes_floats) {
    fail(Code::Type, span, fmt::format("`{}` takes integers", op), op == "%" ? "use `fmod`" : "");
  }
  if (entry.kind == OpKind::Shl || entry.kind == OpKind::Shr)
    type = operation_type(entry.kind, std::span(operands).first(1));
  std::vector<OpId> converted;
  for (const Argument& operand : operands)
    converted.push_back(is_scoped ? operand.value.scalar() : convert(operand, type));
  if (entry.swaps) std::swap(converted[0], converted[1]);
  return number(compute(entry.kind, compares ? ir::Type::Bool : type, std::move(converted), span));
}

Value Elaborator::binary(const Expr& expr) {
  const Expr& left = *expr.operands[0];
  const Expr& right = *expr.operands[1];
  if (expr.text == "&&" || expr.text == "||") return short_circuit(expr);
  if (is_comma(expr)) return comma(expr);
  const Argument first{rvalue(left), left.span};
  return operate(expr.text, first, {rvalue(right), right.span}, expr.span);
}

Value Elaborator::comma(const Expr& expr) {
  if (mode_.is_exact) {
    fail(Code::Type, expr.span, "in an extent, the grid or `requires`, a comma would drop what is before it",
         "write one number, or join conditions with `&&`");
  }
  const Expr& left = *expr.operands[0];
  Value dropped;
  const Region code = ir_.collect([&] { dropped = evaluate(left); });
  ir_.append(code);
  if (dropped.is_data() && ir_.is_speculable(code)) {
    warn(Code::Type, left.span, fmt::format("the comma drops `{}`, which has no effect", quote(left.span)),
         "remove it, or join conditions with `&&`");
  }
  return evaluate(*expr.operands[1]);
}

Value Elaborator::prefix(const Expr& expr) {
  const Expr& inner = *expr.operands[0];
  if (expr.text == "&") return address_of(evaluate(inner), expr.span);
  const Argument operand{rvalue(inner), inner.span};
  if (!is_tile(operand.value) || expr.text == "*") return apply_prefix(expr, operand);
  return by_element(
      *this, {operand}, [&](const Arguments& x) { return apply_prefix(expr, x[0]); }, expr.span);
}

Value Elaborator::apply_prefix(const Expr& expr, const Argument& operand) {
  if (is_struct(operand.value)) {
    if (std::optional<Value> result = call_operator(expr.text, {operand}, expr.span)) return *result;
  }
  if (expr.text == "*") {
    if (operand.value.is_array() || operand.value.kind == ValueKind::Address)
      return subscript(operand.value, ir_.i64(0), expr.span);
    fail(Code::Type, expr.span,
         fmt::format("`{}` is {}, and not a pointer", quote(operand.span), describe(operand.value)));
  }
  if (expr.text == "!") {
    const OpId test = convert(operand, ir::Type::Bool);
    return number(ir_.at(expr.span).negation(test));
  }
  const ir::Type type = arithmetic_type({&operand, 1});
  if (expr.text == "~" && ir::is_float(type)) fail(Code::Type, expr.span, "`~` takes an integer");
  OpId value = convert(operand, type);
  if (expr.text != "+")
    value = compute(expr.text == "-" ? OpKind::Neg : OpKind::Not, type, {value}, expr.span);
  return keep_untyped({&operand, 1}, number(value));
}

Value Elaborator::assign(const Expr& expr) {
  const Expr& target = *expr.operands[0];
  const Expr& source = *expr.operands[1];
  Value place = evaluate(target);
  // Only `from_tile` gives an array's values.
  if (place.is_array() && !place.is_const && expr.text.empty() && source.kind == ExprKind::Call) {
    const Value row = rvalue(source);
    if (row.kind != ValueKind::Scalars || row.type->kind != TypeKind::Array)
      check_assignable(place, target.span);
    check_writable_from_here(*place.view, target.span, false);
    store(place, convert(row, array_type_of(place, target.span), source.span), target.span);
    return {};
  }
  check_assignable(place, target.span);
  Value value;
  if (expr.text.empty()) {
    value = rvalue(source);
    if (is_struct(place) && find_in(*place.type->members, "operator=")) {
      place = settle(std::move(place), target.span);
      if (std::optional<Value> result =
              call_operator("=", {{place, target.span}, {value, source.span}}, expr.span))
        return *result;
    }
  } else {
    place = settle(std::move(place), target.span);
    const Argument old{load(place, target.span), target.span};
    const Argument change{rvalue(source), source.span};
    if (is_struct(place) &&
        call_operator(std::string(expr.text) + "=", {{place, target.span}, change}, expr.span))
      return place;
    value = operate(expr.text, old, change, expr.span);
  }
  value = convert(value, place.type, expr.text.empty() ? source.span : expr.span);
  store(place, value, place.kind == ValueKind::Memory ? target.span : expr.span);
  return after_store(place, value);
}

Value Elaborator::increment(const Expr& expr) {
  const Expr& target = *expr.operands[0];
  Value place = evaluate(target);
  if (is_struct(place)) {
    Arguments operands = {{settle(place, target.span), target.span}};
    if (expr.kind == ExprKind::Postfix) operands.push_back({number(ir_.i32(0)), expr.span});
    if (std::optional<Value> result = call_operator(expr.text, std::move(operands), expr.span))
      return *result;
  }
  check_assignable(place, target.span);
  const Type* counted = is_tile(place) ? place.type->element : place.type;
  if (counted->kind != TypeKind::Scalar || counted->scalar == ir::Type::Bool) {
    fail(Code::Type, expr.span, fmt::format("`{}` does not apply to {}", expr.text, describe(place)));
  }
  place = settle(std::move(place), target.span);
  const Argument old{load(place, target.span), target.span};
  const Value next = convert(operate(expr.text.substr(1), old, {number(ir_.i32(1)), expr.span}, expr.span),
                             place.type, expr.span);
  store(place, next, place.kind == ValueKind::Memory ? target.span : expr.span);
  return expr.kind == ExprKind::Prefix ? after_store(place, next) : old.value;
}

Value Elaborator::short_circuit(const Expr& expr) {
  const bool is_and = expr.text == "&&";
  const auto operand = [&](size_t i) { return Argument{rvalue(*expr.operands[i]), expr.operands[i]->span}; };
  // With a tile, both sides are evaluated.
  const auto of_tiles = [&](const Arguments& sides) {
    const auto rule = [&](const Arguments& x) {
      const OpId first = convert(x[0], ir::Type::Bool);
      return number(ir_.binary(is_and ? OpKind::And : OpKind::Or, first, convert(x[1], ir::Type::Bool)));
    };
    return by_element(*this, sides, rule, expr.span);
  };
  const Argument first = operand(0);
  if (is_tile(first.value)) return of_tiles({first, operand(1)});
  const OpId left = convert(first, ir::Type::Bool);
  const auto goes_on = [&] { return is_and ? left : ir_.at(expr.span).negation(left); };
  OpId path;
  if (mode_.is_exact) path = ir_.both(mode_.exact_path ? mode_.exact_path : ir_.boolean(true), goes_on());
  Argument second;
  OpId right;
  const Region code = ir_.collect([&] {
    const Override narrowed(mode_.exact_path, path);
    second = operand(1);
    if (!is_tile(second.value)) right = convert(second, ir::Type::Bool);
  });
  if (!right) {
    ir_.append(code);
    return of_tiles({first, second});
  }
  ir_.at(expr.span);
  if (ir_.integer_of(left) == (is_and ? 0 : 1)) return number(left);
  if (ir_.constant_of(left) || ir_.is_speculable(code)) {
    ir_.append(code);
    return number(ir_.binary(is_and ? OpKind::And : OpKind::Or, left, right));
  }
  const OpId result = ir_.variable(quote(expr.span), left);
  ir_.branch(goes_on(), [&] {
    ir_.append(code);
    ir_.set(result, right);
  });
  return number(ir_.get(result));
}

Value Elaborator::conditional(const Expr& expr) {
  const auto operand = [&](size_t i) { return Argument{rvalue(*expr.operands[i]), expr.operands[i]->span}; };
  const Argument chooser = operand(0);
  if (is_tile(chooser.value)) return where(*this, {chooser, operand(1), operand(2)}, expr.span);
  const OpId test = convert(chooser, ir::Type::Bool);
  bool are_places = true;
  const auto side = [&](size_t i) {
    return [&, i] {
      const Value value = evaluate(*expr.operands[i]);
      are_places &= value.is_place();
      return load(value, expr.operands[i]->span);
    };
  };
  Value chosen = choose(test, side(1), side(2), expr.span);
  // In C++ a write to it would reach the chosen place.
  chosen.is_const |= are_places;
  return chosen;
}

// One of two values, of which only the chosen one has effects.
Value Elaborator::choose(OpId condition, const std::function<Value()>& then,
                         const std::function<Value()>& otherwise, Span span) {
  std::array<Argument, 2> sides = {Argument{{}, span}, Argument{{}, span}};
  for (size_t i = 0; i < 2; i++) {
    OpId path;
    if (mode_.is_exact)
      path = ir_.both(mode_.exact_path ? mode_.exact_path : ir_.boolean(true),
                      i == 0 ? condition : ir_.negation(condition));
    const Override narrowed(mode_.exact_path, path);
    ir_.within(sides.at(i).code, [&] { sides.at(i).value = i == 0 ? then() : otherwise(); });
  }
  auto& [first, second] = sides;
  const std::optional<ir::Wide> known = ir_.integer_of(condition);
  const bool are_data = first.value.kind == ValueKind::Scalars && second.value.kind == ValueKind::Scalars;
  const Type* common = nullptr;
  if (are_data && first.value.type != second.value.type) {
    if (first.value.type->is_number() && second.value.type->is_number())
      common = type_of(arithmetic_type(sides));
    if (is_tile(first.value) && is_tile(second.value) && first.value.is_untyped != second.value.is_untyped) {
      const Type* typed = first.value.is_untyped ? second.value.type : first.value.type;
      if (ir::is_float(typed->element->scalar)) common = typed;
    }
  }
  const bool is_untyped =
      are_data && keep_untyped(sides, {ValueKind::Scalars, common ? common : first.value.type}).is_untyped;
  for (Argument& side : sides) {
    if (common) ir_.within(side.code, [&] { side.value = convert(side.value, common, span); });
  }
  if (!known && are_of_one_array(first.value, second.value) && ir_.is_speculable(first.code) &&
      ir_.is_speculable(second.code)) {
    for (const Argument& side : sides) ir_.append(side.code);
    return select_view(ir_.at(span), condition, first.value, second.value);
  }
  if (type_of(first.value) != type_of(second.value) ||
      (!known && !are_data && first.value.kind != ValueKind::Void)) {
    fail(Code::Type, span,
         fmt::format("`?:` cannot choose between {} and {}", describe(first.value), describe(second.value)),
         first.value.is_array() ? "choose between their elements, or make them two rows of one array" : "");
  }
  if (known) {
    ir_.append(sides.at(*known ? 0 : 1).code);
    Value chosen = sides.at(*known ? 0 : 1).value;
    chosen.is_untyped = is_untyped;
    return chosen;
  }
  Value result{.kind = first.value.kind, .type = first.value.type, .is_untyped = is_untyped};
  ir_.at(span);
  if (!type_of(first.value)->has_tile && ir_.is_speculable(first.code) && ir_.is_speculable(second.code)) {
    for (const Argument& side : sides) ir_.append(side.code);
    for (size_t i = 0; i < first.value.scalars.size(); i++)
      result.scalars.push_back(ir_.select(condition, first.value.scalars[i], second.value.scalars[i]));
    return result;
  }
  for (const OpId scalar : first.value.scalars)
    result.scalars.push_back(ir_.variable(quote(span), ir_.zero_like(scalar)));
  const OpId branch = ir_.add(OpKind::If, ir::Type::Void, {condition});
  for (size_t side = 0; side < 2; side++) {
    ir_.within(ir_[branch].regions[side], [&] {
      ir_.append(sides.at(side).code);
      for (size_t i = 0; i < result.scalars.size(); i++)
        ir_.set(result.scalars[i], sides.at(side).value.scalars[i]);
    });
  }
  for (OpId& scalar : result.scalars) scalar = ir_.get(scalar);
  return result;
}

}  // namespace safecuda::frontend
