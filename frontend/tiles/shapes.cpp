// The tile operations that only move elements, within a tile or between it and the threads.
#include <algorithm>

#include "frontend/groups/hierarchy.h"
#include "frontend/tiles/elements.h"
#include "frontend/tiles/values.h"
#include "frontend/values/conversions.h"
#include "frontend/values/places.h"
#include "frontend/values/storage.h"

namespace safecuda::frontend {
namespace {

using enum ir::Type;

// `<dims...>`, for a tile of the first argument's elements.
Shape stated_shape(Context& cx, const BuiltinCall& call) {
  const Type* element = type_of(cx, cx.ir[tile_argument(cx, call, 0)].type);
  return tile_type(cx, call.name, call.template_arguments, call.span, element)->shape;
}

Value moved(Context& cx, const BuiltinCall& call, OpKind kind, Shape shape, std::vector<OpId> operands,
            ir::Attribute attribute = {}) {
  const ir::Type type = cx.ir[operands.front()].type;
  return tile_value(cx, add_tile_operation(cx, kind, type, std::move(shape), std::move(operands),
                                           std::move(attribute), call.span));
}

Value permuted(Context& cx, const BuiltinCall& call, OpId tile, std::vector<int> axes) {
  if (std::ranges::is_sorted(axes)) return tile_value(cx, tile);
  Shape shape = mapped(axes, [&](int axis) { return cx.ir[tile].shape[axis]; });
  return moved(cx, call, OpKind::Permute, std::move(shape), {tile}, ir::AxisOrder{std::move(axes)});
}

Value transpose(Context& cx, const BuiltinCall& call) {
  const Value& value = call.arguments[0].value;
  if (value.is<Transposed>()) return value.as<Transposed>().array;
  const size_t rank = value.is_array() ? value.view().rank() : cx.ir[tile_argument(cx, call, 0)].shape.size();
  if (rank != 2 || !call.template_arguments.empty()) {
    fail(cx, call, "`transpose` takes two dimensions, and no template arguments",
         Fix{"`permute<...>` orders any number of axes"});
  }
  if (value.is_array()) return Transposed{value.view()};
  return permuted(cx, call, value.scalar(), {1, 0});
}

Value permute(Context& cx, const BuiltinCall& call) {
  const OpId tile = tile_argument(cx, call, 0);
  const Shape& shape = cx.ir[tile].shape;
  std::vector<int> axes;
  for (const Value& stated : call.template_arguments) axes.push_back(axis_of(cx, call, stated, shape.size()));
  if (axes.size() != shape.size() || std::set(axes.begin(), axes.end()).size() != shape.size())
    fail(cx, call, "`permute` names each axis of this tile of {} once", shape);
  return permuted(cx, call, tile, std::move(axes));
}

Value reshape_call(Context& cx, const BuiltinCall& call) {
  const Shape shape = stated_shape(cx, call);
  const OpId tile = tile_argument(cx, call, 0);
  if (ir::element_count(shape) != ir::element_count(cx.ir[tile].shape))
    fail(cx, call, "a tile of {} has not as many elements as one of {}", cx.ir[tile].shape, shape);
  return tile_value(cx, reshape(cx, tile, shape, call.span));
}

Value broadcast_call(Context& cx, const BuiltinCall& call) {
  const Shape shape = stated_shape(cx, call);
  return tile_value(cx, broadcast_to(cx, tile_argument(cx, call, 0), shape, call.span));
}

// An untyped tile takes the type of the other one's floats.
OpId part_of_cat(Context& cx, const BuiltinCall& call, size_t position) {
  const OpId own = tile_argument(cx, call, position);
  const ir::Type other = cx.ir[tile_argument(cx, call, 1 - position)].type;
  const Value& value = call.arguments[position].value;
  if (!value.is_untyped() || !ir::is_float(other) || call.arguments[1 - position].value.is_untyped())
    return own;
  return convert_elements(cx, value, type_of(cx, other), call.span).scalar();
}

Value cat(Context& cx, const BuiltinCall& call) {
  std::vector<OpId> parts = {part_of_cat(cx, call, 0), part_of_cat(cx, call, 1)};
  const ir::Op& first = cx.ir[parts[0]];
  const ir::Op& second = cx.ir[parts[1]];
  const int axis = required_axis(cx, call, first.shape.size());
  Shape shape = first.shape;
  if (shape.size() == second.shape.size()) shape[axis] = second.shape[axis];
  if (shape != second.shape || first.type != second.type) {
    fail(cx, call, "`cat` cannot join {} of `{}` and {} of `{}` along axis {}", first.shape,
         ir::name_of(first.type), second.shape, ir::name_of(second.type), axis,
         Fix{"their types and their other extents must be equal"});
  }
  shape[axis] += first.shape[axis];
  return moved(cx, call, OpKind::Cat, std::move(shape), std::move(parts), ir::Index{axis});
}

// It is checked as a window is. One that fails is moved outside the tile, where all reads as 0.
OpId origin_of_part(Context& cx, const BuiltinCall& call, size_t axis, int length, int extent) {
  ir::Builder& ir = cx.ir;
  const Argument& index = call.arguments[1 + axis];
  const OpId origin = ir.convert(to_integer(cx, index, "an index"), I64);
  require_uniform_for_tiles(cx, origin, "the position of `extract`", call.span);
  const OpId from_start = ir.at(call.span).binary(OpKind::Le, ir.i64(0), origin);
  const OpId inside = ir.both(from_start, ir.binary(OpKind::Le, origin, extent - length));
  const ir::Message message = {fmt::format("`extract` takes {} elements from index ", length),
                               fmt::format(", and axis {} of the tile has {}", axis, extent)};
  const OpId fits = check(cx, inside, {.message = message, .fix = "keep the part inside the tile"}, {origin});
  return ir.select(fits, origin, ir.i64(extent));
}

Value extract(Context& cx, const BuiltinCall& call) {
  const Shape stated = stated_shape(cx, call);
  const OpId tile = tile_argument(cx, call, 0);
  const Shape whole = cx.ir[tile].shape;
  const Shape part = with_rank(stated, whole.size());
  if (!std::ranges::equal(part, whole, std::less_equal()))
    fail(cx, call, "a tile of {} has no part of {}", whole, stated);
  if (call.arguments.size() != 1 + whole.size())
    fail(cx, call, "`extract` takes one index for each dimension of this tile of {}", whole);
  std::vector<OpId> operands = {tile};
  for (size_t axis = 0; axis < whole.size(); axis++)
    operands.push_back(origin_of_part(cx, call, axis, part[axis], whole[axis]));
  const OpId taken = moved(cx, call, OpKind::Extract, part, std::move(operands)).scalar();
  return tile_value(cx, reshape(cx, taken, stated, call.span));
}

int fixed_thread_count(Context& cx) {
  const Count threads = thread_count(cx);
  if (!threads.is_fixed() && cx.function.kind == ir::FunctionKind::Definition) throw SizeMakesTemplate{};
  return static_cast<int>(threads.most);
}

// Each thread holds one element, or one row.
ir::Layout row_a_thread(const Shape& shape) {
  ir::Layout layout;
  if (shape[0] > 1) layout.threads.push_back({shape[0], 0, 1});
  if (shape.size() > 1 && shape[1] > 1) layout.registers.push_back({shape[1], 1, 1});
  return layout;
}

Value to_tile(Context& cx, const BuiltinCall& call) {
  const Argument& own = call.arguments[0];
  const Type* type =
      own.value.is_array() ? array_type_of(cx, own.value.view(), own.span) : type_of(cx, own.value);
  const bool is_row = type->kind == TypeKind::Array;
  const Type* element = is_row ? type->element : type;
  if (element->kind != TypeKind::Scalar)
    fail(cx, own.span, "`to_tile` takes a number or a `T x[N]`, and this is {}", own.value);
  Shape shape = {fixed_thread_count(cx)};
  if (is_row) shape.push_back(static_cast<int>(std::min<int64_t>(type->count, INT32_MAX)));
  tile_type(cx, element, shape, call.span);
  const std::vector<OpId> registers =
      own.value.is_array() ? load_scalars(cx, own.value, own.span) : own.value.scalars();
  return moved(cx, call, OpKind::Join, shape, registers, row_a_thread(shape));
}

Value from_tile(Context& cx, const BuiltinCall& call) {
  const OpId tile = tile_argument(cx, call, 0);
  const Type* type = call.arguments[0].value.type();
  const Shape& shape = type->shape;
  const int threads = fixed_thread_count(cx);
  if (shape.size() > 2 || shape[0] != threads) {
    fail(cx, call, "`from_tile` takes a tile of {0} or of {0} x N here, and this one is {1}", threads, shape,
         Fix{"each thread of the group gets one element or one row: use `reshape`"});
  }
  const OpId split = add_tile_operation(cx, OpKind::Split, Void, {}, {tile}, row_a_thread(shape), call.span);
  const int count = shape.size() > 1 ? shape[1] : 1;
  RValue result{shape.size() > 1 ? array_type(cx, type->element, count, call.span) : type->element};
  for (int i = 0; i < count; i++)
    result.scalars.push_back(cx.ir.add(OpKind::Result, type->element->scalar, {split}, ir::Index{i}));
  return result;
}

}  // namespace

void add_tile_shapes(Builtins& builtins) {
  builtins["transpose"] = {1, 1, transpose, BuiltinKind::MovesElements};
  builtins["permute"] = {1, 1, permute, BuiltinKind::MovesElements};
  builtins["reshape"] = {1, 1, reshape_call, BuiltinKind::MovesElements};
  builtins["broadcast_to"] = {1, 1, broadcast_call, BuiltinKind::MovesElements};
  builtins["cat"] = {2, 2, cat, BuiltinKind::MovesElements};
  builtins["extract"] = {1, 1 + kMaxTileRank, extract, BuiltinKind::MovesElements};
  builtins["to_tile"] = {1, 1, to_tile, BuiltinKind::MovesElements};
  builtins["from_tile"] = {1, 1, from_tile};
}

}  // namespace safecuda::frontend
