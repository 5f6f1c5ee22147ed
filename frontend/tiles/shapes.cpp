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
  const Type* element = any_tile_argument(cx, call, 0)->element;
  return tile_type(cx, call.name, call.template_arguments, call.span, element)->shape;
}

// One operation for each member of the elements, which `operands_of` is given the number of.
Value moved(Context& cx, const BuiltinCall& call, OpKind kind, const Type* element, const Shape& shape,
            const std::function<std::vector<OpId>(size_t)>& operands_of,
            const ir::Attribute& attribute = {}) {
  std::vector<OpId> members;
  while (std::ssize(members) < element->scalar_count) {
    const std::vector<OpId> operands = operands_of(members.size());
    members.push_back(
        add_tile_operation(cx, kind, cx.ir[operands.front()].type, shape, operands, attribute, call.span));
  }
  return tile_of(cx, element, std::move(members), call.span);
}

Value permuted(Context& cx, const BuiltinCall& call, std::vector<int> axes) {
  const Value& tile = call.arguments[0].value;
  if (std::ranges::is_sorted(axes)) return RValue{tile.type(), tile.scalars()};
  const Shape shape = mapped(axes, [&](int axis) { return tile.type()->shape[axis]; });
  const auto member = [&](size_t m) { return std::vector{tile.scalars()[m]}; };
  return moved(cx, call, OpKind::Permute, tile.type()->element, shape, member,
               ir::AxisOrder{std::move(axes)});
}

Value transpose(Context& cx, const BuiltinCall& call) {
  const Value& value = call.arguments[0].value;
  if (value.is<Transposed>()) return value.as<Transposed>().array;
  const size_t rank = value.is_array() ? value.view().rank() : any_tile_argument(cx, call, 0)->shape.size();
  if (rank != 2 || !call.template_arguments.empty()) {
    fail(cx, call, "`transpose` takes two dimensions, and no template arguments",
         Fix{"`permute<...>` orders any number of axes"});
  }
  if (value.is_array()) return Transposed{value.view()};
  return permuted(cx, call, {1, 0});
}

Value permute(Context& cx, const BuiltinCall& call) {
  const Shape& shape = any_tile_argument(cx, call, 0)->shape;
  std::vector<int> axes;
  for (const Value& stated : call.template_arguments) axes.push_back(axis_of(cx, call, stated, shape.size()));
  if (axes.size() != shape.size() || std::set(axes.begin(), axes.end()).size() != shape.size())
    fail(cx, call, "`permute` names each axis of this tile of {} once", shape);
  return permuted(cx, call, std::move(axes));
}

Value reshape_call(Context& cx, const BuiltinCall& call) {
  const Shape shape = stated_shape(cx, call);
  const Value& tile = call.arguments[0].value;
  if (ir::element_count(shape) != ir::element_count(tile.type()->shape))
    fail(cx, call, "a tile of {} has not as many elements as one of {}", tile.type()->shape, shape);
  return reshape(cx, tile, shape, call.span);
}

Value broadcast_call(Context& cx, const BuiltinCall& call) {
  const Shape shape = stated_shape(cx, call);
  return broadcast_to(cx, call.arguments[0].value, shape, call.span);
}

// An untyped tile takes the type of the other one's floats.
Value part_of_cat(Context& cx, const BuiltinCall& call, size_t position) {
  any_tile_argument(cx, call, position);
  const ir::Type other = any_tile_argument(cx, call, 1 - position)->leaf_scalar();
  const Value& value = call.arguments[position].value;
  if (!value.is_untyped() || !ir::is_float(other) || call.arguments[1 - position].value.is_untyped())
    return value;
  return convert_elements(cx, value, type_of(cx, other), call.span);
}

Value cat(Context& cx, const BuiltinCall& call) {
  const std::array parts = {part_of_cat(cx, call, 0), part_of_cat(cx, call, 1)};
  const Type& first = *parts[0].type();
  const Type& second = *parts[1].type();
  const int axis = required_axis(cx, call, first.shape.size());
  Shape shape = first.shape;
  if (shape.size() == second.shape.size()) shape[axis] = second.shape[axis];
  if (shape != second.shape || first.element != second.element) {
    fail(cx, call, "`cat` cannot join {} of `{}` and {} of `{}` along axis {}", first.shape, first.element,
         second.shape, second.element, axis, Fix{"their types and their other extents must be equal"});
  }
  shape[axis] += first.shape[axis];
  const auto members = [&](size_t m) { return std::vector{parts[0].scalars()[m], parts[1].scalars()[m]}; };
  return moved(cx, call, OpKind::Cat, first.element, shape, members, ir::Index{axis});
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
  const Value& tile = call.arguments[0].value;
  const Shape& whole = tile.type()->shape;
  const Shape part = with_rank(stated, whole.size());
  if (!std::ranges::equal(part, whole, std::less_equal()))
    fail(cx, call, "a tile of {} has no part of {}", whole, stated);
  if (call.arguments.size() != 1 + whole.size())
    fail(cx, call, "`extract` takes one index for each dimension of this tile of {}", whole);
  std::vector<OpId> operands = {tile.scalar()};
  for (size_t axis = 0; axis < whole.size(); axis++)
    operands.push_back(origin_of_part(cx, call, axis, part[axis], whole[axis]));
  const auto of_member = [&](size_t m) {
    operands.front() = tile.scalars()[m];
    return operands;
  };
  return reshape(cx, moved(cx, call, OpKind::Extract, tile.type()->element, part, of_member), stated,
                 call.span);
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
  if (!element->is_number() && element->kind != TypeKind::Struct)
    fail(cx, own.span, "`to_tile` takes a number or a `T x[N]`, and this is {}", own.value);
  Shape shape = {fixed_thread_count(cx)};
  if (is_row) shape.push_back(static_cast<int>(std::min<int64_t>(type->count, INT32_MAX)));
  tile_type(cx, element, shape, call.span);
  const std::vector<OpId> registers =
      own.value.is_array() ? load_scalars(cx, own.value, own.span) : own.value.scalars();
  const auto of_member = [&](size_t m) {
    std::vector<OpId> own_registers;
    for (size_t i = m; i < registers.size(); i += element->scalar_count)
      own_registers.push_back(registers[i]);
    return own_registers;
  };
  return moved(cx, call, OpKind::Join, element, shape, of_member, row_a_thread(shape));
}

Value from_tile(Context& cx, const BuiltinCall& call) {
  const Type* type = any_tile_argument(cx, call, 0);
  const Shape& shape = type->shape;
  const int threads = fixed_thread_count(cx);
  if (shape.size() > 2 || shape[0] != threads) {
    fail(cx, call, "`from_tile` takes a tile of {0} or of {0} x N here, and this one is {1}", threads, shape,
         Fix{"each thread of the group gets one element or one row: use `reshape`"});
  }
  const std::vector<OpId> splits = mapped(call.arguments[0].value.scalars(), [&](OpId member) {
    return add_tile_operation(cx, OpKind::Split, Void, {}, {member}, row_a_thread(shape), call.span);
  });
  const int count = shape.size() > 1 ? shape[1] : 1;
  RValue result{shape.size() > 1 ? array_type(cx, type->element, count, call.span) : type->element};
  for (int i = 0; i < count; i++) {
    for (const OpId split : splits)
      result.scalars.push_back(
          cx.ir.add(OpKind::Result, cx.ir[cx.ir[split].operand()].type, {split}, ir::Index{i}));
  }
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
