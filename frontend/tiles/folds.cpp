// The tile operations that compute: those that fill a tile, `map`, reductions, scans and `sort`.
#include <fmt/format.h>

#include <algorithm>

#include "frontend/tiles/tiles.h"
#include "ir/primitive.h"

namespace safecuda::frontend {
namespace {

using enum ir::Type;

void check_no_template_arguments(const BuiltinCall& call) {
  if (!call.template_arguments.empty())
    call.elaborator.fail(Code::Type, call.span, fmt::format("`{}` takes no template arguments", call.name));
}

Value full(const BuiltinCall& call) {
  const Type* type = tile_type(call.elaborator, call.name, call.template_arguments, call.span);
  if (call.arguments.empty()) {
    call.elaborator.use_tiles(call.span);
    return call.elaborator.zero(type, call.span);
  }
  const Value number =
      call.elaborator.convert(call.arguments[0].value, type->element, call.arguments[0].span);
  return convert_to_tile(call.elaborator, number, type, call.span);
}

// The element's place along an axis, or with none in row-major order.
OpId position(Emitter& ir, const Shape& shape, std::optional<int> axis) {
  OpId place = ir.i32(0);
  for (int i = 0; i < std::ssize(shape); i++) {
    if (axis.value_or(i) != i) continue;
    const OpId before = ir.binary(OpKind::Mul, place, ir.i32(shape[i]));
    place = ir.binary(OpKind::Add, before, ir.add(OpKind::Coordinate, I32, {}, ir::Index{i}));
  }
  return place;
}

Value iota(const BuiltinCall& call) {
  Elaborator& elaborator = call.elaborator;
  const Shape shape =
      tile_type(elaborator, call.name, call.template_arguments, call.span, elaborator.type_of(I32))->shape;
  return by_element(
      elaborator, {}, [&](const Arguments&) { return elaborator.number(position(call.ir, shape, {})); },
      call.span, shape);
}

Value cast(const BuiltinCall& call) {
  const std::vector<Value>& stated = call.template_arguments;
  if (stated.size() != 1 || stated[0].kind != ValueKind::Type || stated[0].type->kind != TypeKind::Scalar)
    call.elaborator.fail(Code::Type, call.span,
                         "`cast` needs the type of the elements, as in `cast<float>(t)`");
  const Value& value = call.arguments[0].value;
  return is_tile(value) ? convert_elements(call.elaborator, value, stated[0].type, call.span)
                        : call.elaborator.convert(value, stated[0].type, call.span, true);
}

ElementRule rule_of(const BuiltinCall& call, size_t position) {
  return [&call, position](const Arguments& elements) {
    return call.elaborator.call(call.arguments[position].value, elements, call.span);
  };
}

Value map(const BuiltinCall& call) {
  check_no_template_arguments(call);
  const Arguments operands(call.arguments.begin() + 1, call.arguments.end());
  if (!has_tile(operands)) tile_argument(call, 1);
  return by_element(call.elaborator, operands, rule_of(call, 0), call.span);
}

ElementRule primitive_rule(const BuiltinCall& call, OpKind kind) {
  return [&call, kind](const Arguments& pair) {
    Emitter& ir = call.ir;
    const ir::Type own = pair[0].value.type->scalar;
    if (own == Bool)
      return call.elaborator.number(ir.binary(kind == OpKind::Min ? OpKind::And : OpKind::Or,
                                              pair[0].value.scalar(), pair[1].value.scalar()));
    const ir::Type type = own == E4M3 || own == E5M2 ? F32 : own;
    const OpId left = ir.convert(pair[0].value.scalar(), type);
    return call.elaborator.number(ir.binary(kind, left, ir.convert(pair[1].value.scalar(), type)));
  };
}

std::optional<int> axis_of_fold(const BuiltinCall& call, OpKind kind) {
  const size_t rank = call.ir[tile_argument(call, 0)].shape.size();
  return kind == OpKind::Scan ? required_axis(call, rank) : axis_argument(call, rank);
}

Builtin builtin_fold(OpKind kind, OpKind combiner) {
  return {1, 1, [=](const BuiltinCall& call) {
            Elaborator& elaborator = call.elaborator;
            const ir::FoldInfo info{axis_of_fold(call, kind), true};
            Value tile = call.arguments[0].value;
            if (combiner == OpKind::Add)
              tile = convert_elements(elaborator, tile,
                                      elaborator.type_of(accumulator_type(tile.type->element->scalar)),
                                      call.span);
            return fold(elaborator, kind, tile, info, primitive_rule(call, combiner), call.span);
          }};
}

Builtin vote(OpKind combiner) {
  return {1, 1, [=](const BuiltinCall& call) {
            const ir::FoldInfo info{axis_of_fold(call, OpKind::Reduce), true};
            const Value truths = convert_elements(call.elaborator, call.arguments[0].value,
                                                  call.elaborator.type_of(Bool), call.span);
            return fold(call.elaborator, OpKind::Reduce, truths, info, primitive_rule(call, combiner),
                        call.span);
          }};
}

Builtin custom_fold(OpKind kind) {
  return {2, 2, [=](const BuiltinCall& call) {
            return fold(call.elaborator, kind, call.arguments[0].value, {axis_of_fold(call, kind)},
                        rule_of(call, 1), call.span);
          }};
}

// The least position that holds the extreme. Where all are NaN, so is that, and the first is taken.
Builtin position_of(OpKind extreme) {
  const auto run = [=](const BuiltinCall& call) {
    Elaborator& elaborator = call.elaborator;
    Emitter& ir = call.ir;
    const ir::FoldInfo info{axis_of_fold(call, OpKind::Reduce), true};
    Value tile = call.arguments[0].value;
    const Shape shape = tile.type->shape;
    if (tile.type->element->bytes == 1)
      tile = convert_elements(elaborator, tile,
                              elaborator.type_of(accumulator_type(tile.type->element->scalar)), call.span);
    const Value best = fold(elaborator, OpKind::Reduce, tile, info, primitive_rule(call, extreme), call.span);
    const auto candidate = [&](const Arguments& x) {
      const OpId wanted = x[1].value.scalar();
      OpId matches = ir.binary(OpKind::Eq, x[0].value.scalar(), wanted);
      if (ir::is_float(ir[wanted].type))
        matches = ir.binary(OpKind::Or, matches, ir.binary(OpKind::Ne, wanted, wanted));
      const int last = (info.axis ? shape[*info.axis] : ir::element_count(shape)) - 1;
      return elaborator.number(ir.select(matches, position(ir, shape, info.axis), ir.i32(last)));
    };
    const Value candidates =
        by_element(elaborator, {{tile, call.span}, {best, call.span}}, candidate, call.span);
    return fold(elaborator, OpKind::Reduce, candidates, info, primitive_rule(call, OpKind::Min), call.span);
  };
  return {1, 1, run};
}

Value sort(const BuiltinCall& call) {
  const OpId tile = tile_argument(call, 0);
  const ir::Op& op = call.ir[tile];
  return tile_value(call.elaborator,
                    add_tile_operation(call.elaborator, OpKind::Sort, op.type, op.shape, {tile},
                                       ir::Index{required_axis(call, op.shape.size())}, call.span));
}

}  // namespace

ir::Type accumulator_type(ir::Type element) {
  return ir::is_float(element) ? std::max(element, F32) : promoted(element);
}

void add_tile_folds(Builtins& builtins) {
  builtins["zeros"] = {0, 0, full};
  builtins["full"] = {1, 1, full};
  builtins["iota"] = {0, 0, iota};
  builtins["cast"] = {1, 1, cast};
  builtins["where"] = {3, 3, [](const BuiltinCall& call) {
                         check_no_template_arguments(call);
                         return where(call.elaborator, call.arguments, call.span);
                       }};
  builtins["map"] = {2, SIZE_MAX, map};
  builtins["sum"] = builtin_fold(OpKind::Reduce, OpKind::Add);
  builtins["min"] = builtin_fold(OpKind::Reduce, OpKind::Min);
  builtins["max"] = builtin_fold(OpKind::Reduce, OpKind::Max);
  builtins["all"] = vote(OpKind::Min);
  builtins["any"] = vote(OpKind::Max);
  builtins["cumsum"] = builtin_fold(OpKind::Scan, OpKind::Add);
  builtins["reduce"] = custom_fold(OpKind::Reduce);
  builtins["scan"] = custom_fold(OpKind::Scan);
  builtins["argmin"] = position_of(OpKind::Min);
  builtins["argmax"] = position_of(OpKind::Max);
  builtins["sort"] = {1, 1, sort};
}

}  // namespace safecuda::frontend
