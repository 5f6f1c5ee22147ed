// The tile operations that touch memory: loads, stores, gathers, atomics, `copy` and `mma`.
#include <algorithm>

#include "frontend/groups/hierarchy.h"
#include "frontend/tiles/elements.h"
#include "frontend/tiles/values.h"
#include "frontend/tiles/writes.h"
#include "frontend/values/conversions.h"
#include "frontend/values/places.h"

namespace safecuda::frontend {
namespace {

using enum ir::Type;

// A coordinate further than this from 0 is outside every array, and a sum of a few such does not wrap.
constexpr int64_t kFarthest = int64_t{1} << 61;

OpId within_reach(ir::Builder& ir, OpId coordinate) {
  return ir.binary(OpKind::Max, ir.binary(OpKind::Min, coordinate, ir.i64(kFarthest)), ir.i64(-kFarthest));
}

OpId coordinate_of(Context& cx, const Argument& index) {
  ir::Builder& ir = cx.ir;
  const OpId value = to_integer(cx, index, "an index");
  ir.at(index.span);
  if (ir[value].type == U64) return ir.convert(ir.binary(OpKind::Min, value, kFarthest), I64);
  return ir[value].type == I64 ? within_reach(ir, value) : ir.convert(value, I64);
}

// Whether it is made of few enough 32-bit numbers to be far from wrapping.
bool is_small(const ir::Builder& ir, OpId value, int depth = 8) {
  const ir::Op& op = ir[value];
  if (const std::optional<ir::Wide> known = ir.integer_of(value))
    return *known >= INT32_MIN && *known <= INT32_MAX;
  if (op.kind == OpKind::Convert)
    return ir::is_integer(ir[op.operand()].type) && ir::size_of(ir[op.operand()].type) < 8;
  return op.kind == OpKind::Add && depth > 0 && is_small(ir, op.left(), depth - 1) &&
         is_small(ir, op.right(), depth - 1);
}

void check_array(Context& cx, const Argument& array, std::string_view what) {
  const Value& value = array.value;
  if (!value.is_array() || value.type()->kind != TypeKind::Scalar)
    fail(cx, array.span, "`{}` is {}, and `{}` needs an array of numbers", array.span, value, what);
}

bool is_local(const ir::Builder& ir, const Argument& array) {
  return ir[array.value.view().storage()].kind == OpKind::Local;
}

// The operands of a Box, while they are gathered.
struct BoxOperands {
  OpId array;
  OpId guard;
  std::vector<OpId> origin{};
  std::vector<OpId> low{};
  std::vector<OpId> high{};

  // One access at these I64 offsets along the last dimensions, and whether the element is inside.
  std::pair<OpId, OpId> access(Context& cx, const std::vector<OpId>& offsets, OpId stored = {}) const {
    ir::Builder& ir = cx.ir;
    std::vector<OpId> operands;
    OpId is_inside = guard;
    const size_t first = origin.size() - offsets.size();
    for (size_t i = 0; i < origin.size(); i++) {
      const OpId at = operands.emplace_back(i < first ? origin[i] : ir.plus(origin[i], offsets[i - first]));
      is_inside = ir.both(is_inside, ir.binary(OpKind::Le, low[i], at));
      is_inside = ir.both(is_inside, ir.binary(OpKind::Lt, at, high[i]));
    }
    operands.insert(operands.begin(), {array, is_inside});
    if (stored) operands.push_back(stored);
    const ir::Type type = stored ? Void : ir[array].info<ir::ArrayInfo>().element;
    const ir::AccessInfo info{.unsafe = cx.mode.is_unsafe()};
    return {ir.add(stored ? OpKind::Store : OpKind::Load, type, operands, info), is_inside};
  }

  OpId add(Context& cx, const Shape& shape, const std::string& what, Span span) const {
    if (cx.ir[ir::storage_under(cx.function, array)].kind == OpKind::Local) {
      fail(cx, Code::Level, span, "`{}` is each thread's own, and this needs an array that the group shares",
           cx.ir[array].info<ir::ArrayInfo>().name,
           Fix{"`to_tile` and `from_tile` go between local arrays and tiles"});
    }
    std::vector<OpId> operands = {array, guard};
    for (const std::vector<OpId>* part : {&origin, &low, &high})
      operands.insert(operands.end(), part->begin(), part->end());
    for (const OpId value : std::set(operands.begin() + 1, operands.end()))
      require_uniform_for_tiles(cx, value, what, span);
    return add_tile_operation(cx, OpKind::Box, Void, shape, std::move(operands), {}, span);
  }
};

// From the view's first element, with its own bounds.
BoxOperands whole_view(Context& cx, const Argument& array) {
  ir::Builder& ir = cx.ir;
  View view = array.value.view();
  view.settle(cx, array.span);
  BoxOperands box{.array = view.arrays()[0], .guard = view.guard()};
  const std::span<const OpId> extents = ir::array_parts(ir[box.array]).extents;
  for (size_t i = 0; i < view.axes().size(); i++) {
    const View::Axis& axis = view.axes()[i];
    const bool is_tame = i < view.indexed() || is_small(ir, axis.offset);
    box.origin.push_back(ir.plus(axis.origin, is_tame ? axis.offset : within_reach(ir, axis.offset)));
    box.low.push_back(axis.extent ? axis.origin : ir.i64(0));
    box.high.push_back(axis.extent ? ir.plus(axis.origin, axis.extent) : extents[i]);
  }
  return box;
}

void check_index_count(Context& cx, const BuiltinCall& call, const Argument& array, size_t given) {
  check_array(cx, array, call.name);
  const View& view = array.value.view();
  if (given == view.rank()) return;
  fail(cx, call, "`{}` takes one index for each dimension of `{}`, which has {} here, and is given {}",
       call.name, view.name, view.rank(), given);
}

// A view's offset and an index are each brought within reach, so two far ones must not cancel.
void check_far_pairs(Context& cx, const Argument& array, std::span<const Argument> indices) {
  ir::Builder& ir = cx.ir;
  View view = array.value.view();
  view.settle(cx, array.span);
  for (size_t i = 0; i < indices.size(); i++) {
    const OpId offset = view.axes()[view.indexed() + i].offset;
    const Value& index = indices[i].value;
    if (is_small(ir, offset) || (index.is_tile() && ir::size_of(ir[index.scalar()].type) < 8)) continue;
    // Any element of a tile might be the offset's opposite.
    const OpId other = index.is_tile() ? ir.binary(OpKind::Sub, ir.i64(0), within_reach(ir, offset))
                                       : coordinate_of(cx, indices[i]);
    if (is_small(ir, other)) continue;
    const OpId may_pass = ir.binary(
        OpKind::Or, ir.binary(OpKind::Le, ir.binary(OpKind::Max, offset, other), ir.i64(kFarthest / 2)),
        ir.binary(OpKind::Le, ir.i64(-kFarthest / 2), ir.binary(OpKind::Min, offset, other)));
    ir.at(indices[i].span);
    check(cx, may_pass,
          {.kind = ir::CheckKind::Assert,
           .message = {"the pointer's offset ", " is too far from its array for this index"},
           .fix = "add the offset to the index, and pass the array itself"},
          {offset});
  }
}

// From one index for each dimension of the array.
BoxOperands place_box(Context& cx, const BuiltinCall& call, const Argument& array,
                      std::span<const Argument> indices, const Shape& shape) {
  check_index_count(cx, call, array, indices.size());
  const View& view = array.value.view();
  if (shape.size() > view.rank()) {
    fail(cx, call, "a shape of {} has more dimensions than `{}`, which has {} here", shape, view.name,
         view.rank(), Fix{"`reshape` changes a tile's dimensions"});
  }
  check_far_pairs(cx, array, indices);
  BoxOperands box = whole_view(cx, array);
  const std::span<OpId> origin = std::span(box.origin).last(indices.size());
  for (size_t i = 0; i < indices.size(); i++)
    origin[i] = cx.ir.plus(origin[i], coordinate_of(cx, indices[i]));
  return box;
}

// Gives the tile that it reads, if any.
Value add_access(Context& cx, const BuiltinCall& call, OpKind kind, const Shape& shape,
                 std::vector<OpId> operands, ir::AtomicKind atomic = {}) {
  const View& array = call.arguments[0].value.view();
  const ir::AccessInfo info{array.declared_at, cx.mode.is_unsafe(), array.is_streaming, atomic};
  const ir::Type type = shape.empty() ? Void : array.type->scalar;
  return tile_value(cx, add_tile_operation(cx, kind, type, shape, std::move(operands), info, call.span));
}

// A constant table, or a thread's own array, is read as a function of the elements would read it.
Value load_local(Context& cx, const BuiltinCall& call, const Shape& shape, OpId fill) {
  ir::Builder& ir = cx.ir;
  const BoxOperands box = place_box(cx, call, call.arguments[0], indices_of(call), shape);
  const auto read = [&](const Arguments&) {
    std::vector<OpId> offsets(shape.size());
    for (int axis = 0; axis < std::ssize(shape); axis++)
      offsets[axis] = ir.convert(ir.add(OpKind::Coordinate, I32, {}, ir::Index{axis}), I64);
    const auto [element, is_inside] = box.access(cx, offsets);
    return number(cx, ir.select(is_inside, element, fill));
  };
  return by_element(cx, {}, read, call.span, shape);
}

Value gather_local(Context& cx, const BuiltinCall& call) {
  check_far_pairs(cx, call.arguments[0], indices_of(call));
  const BoxOperands box = whole_view(cx, call.arguments[0]);
  const auto read = [&](const Arguments& indices) {
    const auto offsets = mapped(indices, [&](const Argument& index) { return coordinate_of(cx, index); });
    return number(cx, box.access(cx, offsets).first);
  };
  return by_element(cx, {call.arguments.begin() + 1, call.arguments.end()}, read, call.span);
}

// A group of one thread holds all of its tile.
Value store_local(Context& cx, const BuiltinCall& call, OpId tile) {
  ir::Builder& ir = cx.ir;
  const Shape& shape = ir[tile].shape;
  const BoxOperands box = place_box(cx, call, call.arguments[0], indices_of(call), shape);
  ir::Layout layout;
  for (int axis = 0; axis < std::ssize(shape); axis++) {
    if (shape[axis] > 1) layout.registers.push_back({shape[axis], axis, 1});
  }
  const OpId split = add_tile_operation(cx, OpKind::Split, Void, {}, {tile}, layout, call.span);
  // A larger tile is refused once the function is finished.
  for (int i = 0; i < std::min<int64_t>(ir::element_count(shape), kMaxTileElementsPerThread); i++) {
    std::vector<OpId> offsets(shape.size());
    for (int axis = 0; axis < std::ssize(shape); axis++)
      offsets[axis] = ir.i64(ir::offset_of(layout.registers, i, axis));
    box.access(cx, offsets, ir.add(OpKind::Result, ir[tile].type, {split}, ir::Index{i}));
  }
  return {};
}

// Clipped to the view. Its indices are required to be uniform.
OpId make_box(Context& cx, const BuiltinCall& call, const Argument& array, std::span<const Argument> indices,
              const Shape& shape) {
  return place_box(cx, call, array, indices, shape)
      .add(cx, shape, fmt::format("the position of `{}`", call.name), call.span);
}

Value load_tile(Context& cx, const BuiltinCall& call) {
  if (const auto* view = call.arguments[0].value.get_if<View>()) check_plain_access(cx, *view, call.span);
  const Argument& array = call.arguments[0];
  const bool has_fill = array.value.is_array() && call.arguments.size() == array.value.view().rank() + 2;
  check_index_count(cx, call, array, call.arguments.size() - (has_fill ? 2 : 1));
  const Type* type = tile_type(cx, call.name, call.template_arguments, call.span, array.value.type());
  OpId fill = cx.ir.zero(type->element->scalar);
  if (has_fill) {
    fill = convert(cx, call.arguments.back(), type->element->scalar);
    require_uniform_for_tiles(cx, fill, "the fill of `load`", call.arguments.back().span);
  }
  if (is_local(cx.ir, array)) return load_local(cx, call, type->shape, fill);
  const OpId box = make_box(cx, call, array, indices_of(call), type->shape);
  return add_access(cx, call, OpKind::LoadTile, type->shape, {box, fill});
}

// The Box of the whole array, and the offsets in it.
std::vector<OpId> places_in(Context& cx, const BuiltinCall& call, const Argument& array,
                            std::span<const Argument> indices, const Shape& shape) {
  const Shape unit(array.value.view().rank(), 1);
  const std::string what = fmt::format("the array of `{}`", call.name);
  check_far_pairs(cx, array, indices);
  std::vector<OpId> operands = {whole_view(cx, array).add(cx, unit, what, call.span)};
  const auto widen = [&](const Arguments& index) { return number(cx, coordinate_of(cx, index[0])); };
  for (const Argument& index : indices)
    operands.push_back(by_element(cx, {index}, widen, call.span, shape).scalar());
  return operands;
}

std::vector<OpId> scattered_places(Context& cx, const BuiltinCall& call, const Shape& shape) {
  return places_in(cx, call, call.arguments[0], indices_of(call), shape);
}

Value gather(Context& cx, const BuiltinCall& call) {
  if (call.arguments[0].value.is_tile()) return gather_in_tile(cx, call);
  if (const auto* view = call.arguments[0].value.get_if<View>()) check_plain_access(cx, *view, call.span);
  check_index_count(cx, call, call.arguments[0], call.arguments.size() - 1);
  if (!has_tile(call.arguments)) tile_argument(cx, call, 1);
  if (is_local(cx.ir, call.arguments[0])) return gather_local(cx, call);
  const Shape shape = common_shape(cx, call.arguments, call.span);
  return add_access(cx, call, OpKind::Gather, shape, scattered_places(cx, call, shape));
}

// The same for the call's box: one at its position, and each element's own place.
std::vector<OpId> places_in_box(Context& cx, const BuiltinCall& call, const Shape& shape) {
  const size_t rank = indices_of(call).size();
  BoxOperands box = place_box(cx, call, call.arguments[0], indices_of(call), shape);
  // A pointer's offset and an index may both be far.
  if (!is_small(cx.ir, call.arguments[0].value.view().open_axes().front().offset)) {
    OpId& outermost = std::span(box.origin).last(rank).front();
    outermost = within_reach(cx.ir, outermost);
  }
  const OpId corner = box.add(cx, Shape(rank, 1), fmt::format("the position of `{}`", call.name), call.span);
  std::vector<OpId> operands = own_offsets(cx, shape, rank, call.span);
  operands.insert(operands.begin(), corner);
  return operands;
}

// The Box of all of a shared array, row or window of constant extents. It clips nothing.
OpId make_shared_box(Context& cx, const Argument& array, std::string_view what, Span span) {
  ir::Builder& ir = cx.ir;
  check_array(cx, array, what);
  const View& view = array.value.view();
  // Only a call shows where a function's array is.
  const OpKind storage = ir[view.storage()].kind;
  if (storage != OpKind::Shared && storage != OpKind::Slot && storage != OpKind::Local &&
      cx.function.kind != ir::FunctionKind::Definition) {
    fail(cx, array.span, "`{}` is in global memory, and `{}` needs a shared array here", view.name, what,
         Fix{"`load` a tile from it"});
  }
  BoxOperands box = whole_view(cx, array);
  const std::span<const OpId> roots = ir::array_parts(ir[box.array]).extents;
  Shape shape;
  for (size_t i = view.indexed(); i < view.axes().size(); i++) {
    const View::Axis& axis = view.axes()[i];
    const ir::Wide extent = axis.own_extent() ? ir.integer_of(axis.extent).value_or(0) : 0;
    if (extent <= 0 && cx.function.kind == ir::FunctionKind::Definition) throw SizeMakesTemplate{};
    if (extent <= 0 || extent > ir.integer_of(roots[i]).value_or(extent)) {
      fail(cx, extent <= 0 ? Code::Type : Code::Bounds, array.span,
           "`{}` needs an array of constant extents that lies inside its source", what,
           Fix{"declare a window, as in `const half part[64][32] <> s[i][j];`"});
    }
    shape.push_back(static_cast<int>(std::min<ir::Wide>(extent, INT32_MAX)));
  }
  tile_type(cx, array.value.type(), shape, span);
  // Where a check of the view fails the launch does too, and until then the box must lie somewhere inside.
  for (size_t i = 0; i < box.origin.size(); i++) {
    box.origin[i] = ir.at(span).select(box.guard, box.origin[i], ir.i64(0));
    box.low[i] = ir.i64(0);
    box.high[i] = roots[i];
  }
  box.guard = ir.boolean(true);
  return box.add(cx, shape, fmt::format("the place of `{}`", view.name), span);
}

Value copy(Context& cx, const BuiltinCall& call) {
  const Argument& to = call.arguments[0];
  const Argument& from = call.arguments[1];
  const OpId destination = make_shared_box(cx, to, call.name, call.span);
  if (to.value.is_const()) fail(cx, to.span, "`{}` is const", to.value.view().name);
  check_writable(cx, to.value.view(), to.span);
  if (from.value.is_array()) check_plain_access(cx, from.value.view(), from.span);
  const Shape shape = cx.ir[destination].shape;
  const auto indices = std::span(call.arguments).subspan(2);
  check_index_count(cx, call, from, indices.size());
  std::vector<OpId> operands = std::ranges::any_of(indices, &Value::is_tile, &Argument::value)
                                   ? places_in(cx, call, from, indices, shape)
                                   : std::vector{make_box(cx, call, from, indices, shape)};
  operands.insert(operands.begin(), destination);
  const View& view = from.value.view();
  // In a wider group, the race proof sees an overlap.
  if (thread_count(cx).most == 1 && view.arrays() == to.value.view().arrays())
    fail(cx, Code::Race, call.span, "one thread's `copy` needs two different arrays", Fix{"write a loop"});
  const ir::CopyInfo info{view.declared_at, cx.mode.is_unsafe(), view.is_streaming};
  add_tile_operation(cx, OpKind::Copy, Void, {}, std::move(operands), info, call.span);
  return {};
}

Value write_tile(const Write& write, Context& cx, const BuiltinCall& call) {
  const Argument& array = call.arguments[0];
  const Argument* mask = mask_of(cx, call);
  check_index_count(cx, call, array, call.arguments.size() - (mask ? 3 : 2));
  const Type* element = array.value.type();
  const std::optional<ir::AtomicKind> atomic = write.atomic;
  if (array.value.is_const()) fail(cx, array.span, "`{}` is const", array.value.view().name);
  if (atomic && !atomic_applies_to(*atomic, element->scalar))
    fail(cx, call, "`{}` does not apply to `{}`", call.name, element);
  if (!atomic) check_writable(cx, array.value.view(), call.span);
  const bool scatters = std::ranges::any_of(indices_of(call), &Value::is_tile, &Argument::value);
  const size_t value = 1 + indices_of(call).size();
  if (!scatters || call.arguments[value].value.is_tile()) tile_argument(cx, call, value);
  const Shape shape =
      scatters ? common_shape(cx, call.arguments, call.span) : call.arguments[value].value.type()->shape;
  const OpId tile = written_tile(cx, call, write, shape);
  if (scatters || mask) {
    std::vector<OpId> operands = (scatters ? scattered_places : places_in_box)(cx, call, shape);
    if (mask) operands[1] = masked_offsets(cx, *mask, operands[1], call.span);
    operands.insert(operands.begin() + 1, tile);
    return add_access(cx, call, atomic ? OpKind::AtomicScatter : OpKind::Scatter, {}, std::move(operands),
                      atomic.value_or(ir::AtomicKind{}));
  }
  if (!atomic && is_local(cx.ir, array) && cx.group->is_one_thread()) return store_local(cx, call, tile);
  const OpId box = make_box(cx, call, array, indices_of(call), shape);
  return add_access(cx, call, atomic ? OpKind::AtomicTile : OpKind::StoreTile, {}, {box, tile},
                    atomic.value_or(ir::AtomicKind{}));
}

struct Factor {
  OpId operand;
  const Type* element = nullptr;
  Shape shape;
  bool is_transposed = false;
};

Factor factor_of(Context& cx, const BuiltinCall& call, size_t position) {
  const Argument& argument = call.arguments[position];
  const bool is_transposed = argument.value.is<Transposed>();
  const Value value = is_transposed ? argument.value.as<Transposed>().array : argument.value;
  const OpId operand = value.is_array() ? make_shared_box(cx, {value, argument.span}, call.name, call.span)
                                        : tile_argument(cx, call, position);
  Factor factor{operand, value.is_array() ? value.type() : value.type()->element, cx.ir[operand].shape,
                is_transposed};
  if (is_transposed) std::ranges::reverse(factor.shape);
  return factor;
}

void check_product(Context& cx, const BuiltinCall& call, const Factor& a, const Factor& b, const Type* sum) {
  if (a.shape.size() != 2 || b.shape.size() != 2 || a.shape[1] != b.shape[0]) {
    fail(cx, call, "`{}` cannot multiply {} by {}", call.name, a.shape, b.shape,
         Fix{"it takes M x K and K x N"});
  }
  if (const Shape product = {a.shape[0], b.shape[1]}; product != sum->shape)
    fail(cx, call, "the product is {}, and the accumulator is {}", product, sum->shape);
  const ir::Type left = a.element->scalar;
  const ir::Type right = b.element->scalar;
  if (sum->element->scalar == Bool ||
      (!ir::is_float(sum->element->scalar) && (ir::is_float(left) || ir::is_float(right)))) {
    fail(cx, call.arguments[2].span, "a product of `{}` and `{}` cannot be added to `{}`", a.element,
         b.element, sum->element, Fix{"accumulate floats in `float`, and integers in `int`"});
  }
  if (left != right && (ir::size_of(left) == 2 || ir::size_of(right) == 2) && ir::is_float(left) &&
      ir::is_float(right)) {
    warn(cx, Code::Type, call.span, "a product of `{}` and `{}` does not use tensor cores", a.element,
         b.element, Fix{"give both one type with `cast<T>`"});
  }
}

// How many bits of a `float` factor count.
enum class Precision : uint8_t { Full, Tf32 };

Value mma(Precision precision, Context& cx, const BuiltinCall& call) {
  const Factor a = factor_of(cx, call, 0);
  const Factor b = factor_of(cx, call, 1);
  tile_argument(cx, call, 2);
  const Value& given = call.arguments[2].value;
  check_product(cx, call, a, b, given.type());
  const ir::Type type = accumulator_type(given.type()->element->scalar);
  const OpId sum = convert_elements(cx, given, type_of(cx, type), call.span).scalar();
  const ir::MmaInfo info{a.is_transposed, b.is_transposed, precision == Precision::Tf32, cx.mode.is_unsafe()};
  const OpId result = add_tile_operation(cx, OpKind::Mma, type, given.type()->shape,
                                         {a.operand, b.operand, sum}, info, call.span);
  return convert_elements(cx, tile_value(cx, result), given.type()->element, call.span);
}

}  // namespace

void add_tile_accesses(Builtins& builtins) {
  builtins["load"] = for_each_member({1, 2 + kMaxArrayRank, load_tile});
  builtins["gather"] = for_each_member({2, 1 + kMaxArrayRank, gather});
  builtins["copy"] = {2, 2 + kMaxArrayRank, copy};
  const auto writer = [](Write write) {
    return Builtin{2, 3 + kMaxArrayRank, std::bind_front(write_tile, write)};
  };
  builtins["store"] = for_each_member(writer({}));
  builtins["atomic_store"] = writer({ir::AtomicKind::Store});
  builtins["atomic_add"] = writer({ir::AtomicKind::Add});
  builtins["atomic_sub"] = writer({ir::AtomicKind::Add, true});
  builtins["atomic_min"] = writer({ir::AtomicKind::Min});
  builtins["atomic_max"] = writer({ir::AtomicKind::Max});
  builtins["atomic_and"] = writer({ir::AtomicKind::And});
  builtins["atomic_or"] = writer({ir::AtomicKind::Or});
  builtins["atomic_xor"] = writer({ir::AtomicKind::Xor});
  builtins["mma"] = {3, 3, std::bind_front(mma, Precision::Full)};
  builtins["mma_tf32"] = {3, 3, std::bind_front(mma, Precision::Tf32)};
}

}  // namespace safecuda::frontend
