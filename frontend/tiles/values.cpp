#include "frontend/tiles/values.h"

#include <algorithm>

#include "frontend/groups/hierarchy.h"
#include "frontend/groups/needs.h"

namespace safecuda::frontend {
namespace {

// For templates to deduce, of the tile and those of its members.
void note_template_arguments(Context& cx, const Type* tile) {
  std::vector<Value>& arguments = cx.program.template_arguments[tile];
  if (!arguments.empty()) return;
  arguments.push_back(TypeName{tile->element});
  for (const int extent : tile->shape) arguments.push_back(Constant(type_of(cx, ir::Type::I32), extent));
  for (const Field& member : tile->fields) note_template_arguments(cx, member.type);
}

}  // namespace

const Type* tile_type(Context& cx, const Type* element, const Shape& shape, Span span) {
  if (!element->is_data() || element->has_tile || element->scalar_count == 0)
    fail(cx, span, "a tile holds numbers or structs of them, and not `{}`", element);
  if (element->scalar_count > kMaxTileMembers) {
    fail(cx, Code::Limit, span, "a tile's element has at most {} numbers, and `{}` has {}", kMaxTileMembers,
         element, element->scalar_count, Fix{"use several tiles, or one with another axis"});
  }
  int64_t elements = 1;
  for (const int extent : shape) elements = std::min(elements * extent, kMaxTileElements + 1);
  if (shape.size() > kMaxTileRank || elements > kMaxTileElements)
    exceed(cx, span, "a tile has at most {} dimensions and {} elements", kMaxTileRank, kMaxTileElements);
  const Type* type = cx.program.types.tile(element, shape);
  note_template_arguments(cx, type);
  return type;
}

const Type* tile_type(Context& cx, std::string_view owner, std::span<const Value> arguments, Span span,
                      const Type* element) {
  const std::string_view form = element ? "64, 32" : "float, 64, 32";
  if (!element && !arguments.empty() && arguments[0].is<TypeName>()) {
    element = arguments[0].type();
    arguments = arguments.subspan(1);
  }
  if (!element || arguments.empty()) fail(cx, span, "`{0}` needs a shape, as in `{0}<{1}>`", owner, form);
  Shape shape;
  for (const Value& argument : arguments) {
    const std::optional<ir::Wide> extent = argument.constant_integer();
    if (!extent) fail(cx, span, "an extent of `{}` is an integer, and this is {}", owner, argument);
    if (*extent < 1) fail(cx, span, "a tile's extent must be at least 1, and is {}", *extent);
    shape.push_back(static_cast<int>(std::min<ir::Wide>(*extent, INT32_MAX)));
  }
  return tile_type(cx, element, shape, span);
}

bool has_tile(const Arguments& arguments) {
  return std::ranges::any_of(arguments, &Value::is_tile, &Argument::value);
}

OpId tile_argument(Context& cx, const BuiltinCall& call, size_t position) {
  const Argument& argument = call.arguments[position];
  const Type* type = any_tile_argument(cx, call, position);
  if (type->is_leaf()) return argument.value.scalar();
  fail(cx, argument.span, "`{}` is a tile of `{}`, and `{}` needs one of numbers", argument.span,
       type->element, call.name, Fix{"take a member of the tile, or use `map`, `reduce` or `scan`"});
}

const Type* any_tile_argument(Context& cx, const BuiltinCall& call, size_t position) {
  const Argument& argument = call.arguments[position];
  if (argument.value.is_tile()) return argument.value.type();
  fail(cx, argument.span, "`{}` is {}, and `{}` needs a tile here", argument.span, argument.value, call.name,
       Fix{argument.value.is_array() ? "`load` makes a tile from an array" : ""});
}

Value tile_value(Context& cx, OpId tile) {
  const ir::Op& op = cx.ir[tile];
  if (op.shape.empty()) return op.type == ir::Type::Void ? Value{} : number(cx, tile);
  return RValue{tile_type(cx, type_of(cx, op.type), op.shape, op.span), {tile}};
}

Value tile_of(Context& cx, const Type* element, std::vector<OpId> members, Span span) {
  const Shape& shape = cx.ir[members.front()].shape;
  return RValue{shape.empty() ? element : tile_type(cx, element, shape, span), std::move(members)};
}

void check_no_template_arguments(Context& cx, const BuiltinCall& call) {
  if (!call.template_arguments.empty()) fail(cx, call, "`{}` takes no template arguments", call.name);
}

OpId add_tile_operation(Context& cx, OpKind kind, ir::Type type, Shape shape, std::vector<OpId> operands,
                        ir::Attribute attribute, Span span) {
  use_tiles(cx, span);
  const bool is_step = std::ranges::any_of(operands, [&](OpId id) { return cx.ir[id].kind == OpKind::Box; });
  if (is_step) gap(cx, span);
  const OpId id =
      cx.ir.at(span).shaped(kind, type, std::move(shape), std::move(operands), std::move(attribute));
  if (is_step) gap(cx, span);
  return id;
}

void require_uniform_for_tiles(Context& cx, OpId value, std::string what, Span span) {
  if (cx.ir.constant_of(value)) return;
  const bool is_wide = cx.group->unit != Unit::Thread;
  const Level level =
      is_wide ? Level{Unit::Block, 1, 1, own_id(cx.ir.at(span), Unit::Block)} : current_level(cx);
  require_uniform(cx, value, level, std::move(what), span);
}

const Builtins& tile_functions() {
  static const Builtins table = [] {
    Builtins all;
    add_tile_accesses(all);
    add_tile_folds(all);
    add_tile_shapes(all);
    add_tile_orders(all);
    add_random_numbers(all);
    add_four_bit_numbers(all);
    return all;
  }();
  return table;
}

ir::Type accumulator_type(ir::Type element) {
  return ir::is_float(element) ? std::max(element, ir::Type::F32) : promoted(element);
}

std::optional<int> axis_argument(Context& cx, const BuiltinCall& call, size_t rank) {
  if (call.template_arguments.empty()) return std::nullopt;
  if (call.template_arguments.size() > 1) fail(cx, call, "`{}` takes one axis", call.name);
  return axis_of(cx, call, call.template_arguments[0], rank);
}

int required_axis(Context& cx, const BuiltinCall& call, size_t rank) {
  const std::optional<int> axis = axis_argument(cx, call, rank);
  if (!axis && rank > 1) fail(cx, call, "`{0}` needs an axis here, as in `{0}<1>`", call.name);
  return axis.value_or(0);
}

int axis_of(Context& cx, const BuiltinCall& call, const Value& stated, size_t rank) {
  const auto count = static_cast<int>(rank);
  const ir::Wide axis = stated.constant_integer().value_or(count);
  if (axis >= -count && axis < count) return static_cast<int>(axis < 0 ? axis + count : axis);
  fail(cx, call, "an axis of this tile is a constant from 0 to {}", count - 1);
}

}  // namespace safecuda::frontend
