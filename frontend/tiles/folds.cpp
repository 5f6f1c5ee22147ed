// The tile operations that compute: those that fill a tile, `map`, reductions, scans and `sort`.
#include "frontend/tiles/bits.h"
#include "frontend/tiles/elements.h"
#include "frontend/tiles/values.h"
#include "frontend/values/arithmetic.h"
#include "frontend/values/conversions.h"
#include "ir/evaluate/primitive.h"

namespace safecuda::frontend {
namespace {

using enum ir::Type;

Value full(Context& cx, const BuiltinCall& call) {
  const Type* type = tile_type(cx, call.name, call.template_arguments, call.span);
  if (call.arguments.empty()) return convert_to_tile(cx, zero(cx, type->element, call.span), type, call.span);
  const Value number = convert(cx, call.arguments[0].value, type->element, call.arguments[0].span);
  return convert_to_tile(cx, number, type, call.span);
}

// The element's place along an axis, or with none in row-major order.
OpId position(ir::Builder& ir, const Shape& shape, std::optional<int> axis) {
  OpId place = ir.i32(0);
  for (int i = 0; i < std::ssize(shape); i++) {
    if (axis.value_or(i) != i) continue;
    const OpId before = ir.binary(OpKind::Mul, place, shape[i]);
    place = ir.plus(before, ir.add(OpKind::Coordinate, I32, {}, ir::Index{i}));
  }
  return place;
}

Value iota(Context& cx, const BuiltinCall& call) {
  const Shape shape = tile_type(cx, call.name, call.template_arguments, call.span, type_of(cx, I32))->shape;
  return by_element(
      cx, {}, [&](const Arguments&) { return number(cx, position(cx.ir, shape, {})); }, call.span, shape);
}

Value cast_elements(Context& cx, const BuiltinCall& call) {
  const std::vector<Value>& stated = call.template_arguments;
  if (stated.size() != 1 || !stated[0].is<TypeName>() || stated[0].type()->kind != TypeKind::Scalar)
    fail(cx, call, "`cast` needs the type of the elements, as in `cast<float>(t)`");
  const Value& value = call.arguments[0].value;
  if (value.is_tile()) tile_argument(cx, call, 0);
  return value.is_tile() ? convert_elements(cx, value, stated[0].type(), call.span)
                         : convert(cx, value, stated[0].type(), call.span, Conversion::Explicit);
}

ElementRule rule_of(Context& cx, const BuiltinCall& call, size_t position) {
  return [&cx, &call, position](const Arguments& elements) {
    return call_value(cx, call.arguments[position].value, elements, call.span);
  };
}

Value map(Context& cx, const BuiltinCall& call) {
  check_no_template_arguments(cx, call);
  const Arguments operands(call.arguments.begin() + 1, call.arguments.end());
  if (!has_tile(operands)) tile_argument(cx, call, 1);
  return by_element(cx, operands, rule_of(cx, call, 0), call.span);
}

std::optional<int> axis_of_fold(Context& cx, const BuiltinCall& call, OpKind kind) {
  const size_t rank = any_tile_argument(cx, call, 0)->shape.size();
  return kind == OpKind::Scan ? required_axis(cx, call, rank) : axis_argument(cx, call, rank);
}

// `element` gives the type that the tile's elements are converted to first.
Builtin builtin_fold(OpKind kind, OpKind combiner, ir::Type (*element)(ir::Type) = nullptr) {
  const auto run = [=](Context& cx, const BuiltinCall& call) {
    tile_argument(cx, call, 0);
    const ir::FoldInfo info{axis_of_fold(cx, call, kind), true};
    Value tile = call.arguments[0].value;
    if (element)
      tile = convert_elements(cx, tile, type_of(cx, element(tile.type()->leaf_scalar())), call.span);
    return fold(cx, kind, tile, info, primitive_rule(cx, combiner), call.span);
  };
  return {1, 1, run, BuiltinKind::MovesElements};
}

Value custom_fold(OpKind kind, Context& cx, const BuiltinCall& call) {
  return fold(cx, kind, call.arguments[0].value, {axis_of_fold(cx, call, kind)}, rule_of(cx, call, 1),
              call.span);
}

// The least position that holds the extreme. Where all are NaN, so is that, and the first is taken.
Value position_of(OpKind extreme, Context& cx, const BuiltinCall& call) {
  ir::Builder& ir = cx.ir;
  tile_argument(cx, call, 0);
  const ir::FoldInfo info{axis_of_fold(cx, call, OpKind::Reduce), true};
  Value tile = call.arguments[0].value;
  const Shape shape = tile.type()->shape;
  if (const Type* own = tile.type()->element; own->bytes == 1)
    tile = convert_elements(cx, tile, type_of(cx, accumulator_type(own->scalar)), call.span);
  const Value best = fold(cx, OpKind::Reduce, tile, info, primitive_rule(cx, extreme), call.span);
  const auto candidate = [&](const Arguments& x) {
    const OpId wanted = x[1].value.scalar();
    OpId matches = ir.binary(OpKind::Eq, x[0].value.scalar(), wanted);
    if (ir::is_float(ir[wanted].type)) matches = ir.either(matches, ir.binary(OpKind::Ne, wanted, wanted));
    const int last = (info.axis ? shape[*info.axis] : ir::element_count(shape)) - 1;
    return number(cx, ir.select(matches, position(ir, shape, info.axis), ir.i32(last)));
  };
  const Value candidates = by_element(cx, {{tile, call.span}, {best, call.span}}, candidate, call.span);
  return fold(cx, OpKind::Reduce, candidates, info, primitive_rule(cx, OpKind::Min), call.span);
}

Value sort(Context& cx, const BuiltinCall& call) {
  const OpId tile = tile_argument(cx, call, 0);
  const ir::Op& op = cx.ir[tile];
  const ir::Index axis{required_axis(cx, call, op.shape.size())};
  return tile_value(cx, add_tile_operation(cx, OpKind::Sort, op.type, op.shape, {tile}, axis, call.span));
}

// The narrow floats compute in `float`. Where the power overflows, the quotient is 0.
Value sigmoid(Context& cx, const BuiltinCall& call) {
  check_no_template_arguments(cx, call);
  const ir::Type own = arithmetic_type(cx, call.arguments);
  const ir::Type result = ir::is_float(own) ? own : F64;
  const ir::Type type = accumulator_type(result);
  const OpId given = convert(cx, call.arguments[0], type);
  ir::Builder& ir = cx.ir.at(call.span);
  const OpId power =
      ir.primitive(OpKind::Math, type, {ir.primitive(OpKind::Neg, type, {given})}, ir::MathFunction::Exp);
  const OpId one = float_constant(ir, type, 1);
  return number(cx, ir.convert(ir.binary(OpKind::Div, one, ir.plus(one, power)), result));
}

Value choose_elements(Context& cx, const BuiltinCall& call) {
  check_no_template_arguments(cx, call);
  return where(cx, call.arguments, call.span);
}

}  // namespace

void add_tile_folds(Builtins& builtins) {
  builtins["zeros"] = {0, 0, full};
  builtins["full"] = {1, 1, full};
  builtins["iota"] = {0, 0, iota};
  builtins["cast"] = {1, 1, cast_elements};
  builtins["where"] = {3, 3, choose_elements};
  builtins["sigmoid"] = {1, 1, sigmoid, BuiltinKind::OnNumbers};
  builtins["map"] = {2, SIZE_MAX, map};
  builtins["sum"] = builtin_fold(OpKind::Reduce, OpKind::Add, accumulator_type);
  builtins["min"] = builtin_fold(OpKind::Reduce, OpKind::Min);
  builtins["max"] = builtin_fold(OpKind::Reduce, OpKind::Max);
  builtins["all"] = builtin_fold(OpKind::Reduce, OpKind::Min, [](ir::Type) { return Bool; });
  builtins["any"] = builtin_fold(OpKind::Reduce, OpKind::Max, [](ir::Type) { return Bool; });
  builtins["cumsum"] = builtin_fold(OpKind::Scan, OpKind::Add, accumulator_type);
  builtins["reduce"] = {2, 2, std::bind_front(custom_fold, OpKind::Reduce)};
  builtins["scan"] = {2, 2, std::bind_front(custom_fold, OpKind::Scan)};
  builtins["argmin"] = {1, 1, std::bind_front(position_of, OpKind::Min)};
  builtins["argmax"] = {1, 1, std::bind_front(position_of, OpKind::Max)};
  builtins["sort"] = {1, 1, sort, BuiltinKind::MovesElements};
}

}  // namespace safecuda::frontend
