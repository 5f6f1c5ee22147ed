// The tile operations on places along an axis: `argsort`, `topk`, and `gather` from a tile.
#include <bit>

#include "frontend/tiles/bits.h"
#include "frontend/tiles/elements.h"
#include "frontend/values/conversions.h"

namespace safecuda::frontend {
namespace {

using enum ir::Type;

// Up to this many, finding the least again and again takes fewer steps than a sorting network.
constexpr int kMostSelectedInTurn = 8;

Value pick(Context& cx, const Value& tile, const Value& places, int axis, Span span) {
  const auto each = [&](OpId member) {
    return add_tile_operation(cx, OpKind::Pick, cx.ir[member].type, places.type()->shape,
                              {member, places.scalar()}, ir::Index{axis}, span);
  };
  return tile_of(cx, tile.type()->element, mapped(tile.scalars(), each), span);
}

enum class Direction : uint8_t { Ascending, Descending };

// An unsigned number as wide as the value, which orders as it does. Both zeros get one, and NaNs come last.
OpId order_key(ir::Builder& ir, OpId value, Direction direction) {
  const ir::Type type = ir[value].type;
  const ir::Wide middle = ir::Wide{1} << (ir::width_of(type) - 1);
  const ir::Wide last = 2 * middle - 1;
  const bool descends = direction == Direction::Descending;
  const OpId bits = bits_of(ir, value);
  if (!ir::is_float(type))
    return ir.binary(OpKind::Xor, bits, (ir::is_signed_integer(type) ? middle : 0) ^ (descends ? last : 0));
  const OpId size = ir.binary(OpKind::And, bits, middle - 1);
  const OpId zero = ir.integer(ir[bits].type, middle);
  const OpId before = ir.binary(OpKind::Sub, zero, size);
  const OpId after = ir.plus(zero, size);
  const OpId is_early = ir.binary(descends ? OpKind::Eq : OpKind::Ne, bits, size);
  const OpId key = ir.select(is_early, before, after);
  const OpId comparable = ir::size_of(type) == 1 ? ir.convert(value, F32) : value;
  const OpId is_nan = ir.binary(OpKind::Ne, comparable, comparable);
  return ir.select(is_nan, ir.integer(ir[key].type, last), key);
}

// Orders keys with their places in the bits below them. So no two are equal, and ties go to the first place.
class Ranking {
 public:
  Ranking(Context& cx, int axis, Span span) : cx_(cx), ir_(cx.ir), axis_(axis), span_(span) {}

  // The places of the first `count` elements.
  Value places(const Value& tile, Direction direction, int count) {
    const int width = ir::width_of(tile.type()->leaf_scalar());
    const Value keys = each(tile, [&](OpId value) { return order_key(ir_, value, direction); });
    if (width <= kHalf) return places_of_keys(keys, width, count);
    // No room is left for a place, so they are ordered by their low halves, and then by the high ones.
    const Value low = each(keys, [&](OpId key) { return from_bits(ir_, key, U32); });
    const Value high =
        each(keys, [&](OpId key) { return from_bits(ir_, ir_.binary(OpKind::Shr, key, kHalf), U32); });
    const Value by_low = places_of_keys(low, kHalf, tile.type()->shape[axis_]);
    const Value by_high = places_of_keys(pick(cx_, high, by_low, axis_, span_), kHalf, count);
    return pick(cx_, by_low, by_high, axis_, span_);
  }

 private:
  static constexpr int kHalf = 32;

  Value each(const Value& tile, const std::function<OpId(OpId)>& rule) {
    const auto apply = [&](const Arguments& x) { return number(cx_, rule(x[0].value.scalar())); };
    return by_element(cx_, {{tile, span_}}, apply, span_);
  }

  OpId own_place() { return ir_.add(OpKind::Coordinate, I32, {}, ir::Index{axis_}); }

  Value places_of_keys(const Value& keys, int width, int count) {
    const int extent = keys.type()->shape[axis_];
    const auto place_bits = static_cast<int>(std::bit_width(static_cast<unsigned>(extent - 1)));
    const ir::Type type = width + place_bits <= kHalf ? U32 : U64;
    const Value tagged = each(keys, [&](OpId key) {
      const OpId above = ir_.binary(OpKind::Shl, ir_.convert(key, type), place_bits);
      return ir_.either(above, ir_.convert(own_place(), type));
    });
    const bool is_few = count <= std::min(kMostSelectedInTurn, extent / 2);
    return each(is_few ? least_in_turn(tagged, count) : least_by_sorting(tagged, count), [&](OpId key) {
      const OpId place = ir_.convert(ir_.binary(OpKind::And, key, (1 << place_bits) - 1), I32);
      // It changes nothing, and shows the checker that the place is inside.
      return ir_.binary(OpKind::Min, place, extent - 1);
    });
  }

  Value least_by_sorting(const Value& keys, int count) {
    const ir::Type type = keys.type()->leaf_scalar();
    Shape shape = keys.type()->shape;
    const OpId sorted =
        add_tile_operation(cx_, OpKind::Sort, type, shape, keys.scalars(), ir::Index{axis_}, span_);
    if (std::exchange(shape[axis_], count) == count) return tile_value(cx_, sorted);
    std::vector<OpId> operands(1 + shape.size(), ir_.i64(0));
    operands.front() = sorted;
    return tile_value(cx_, add_tile_operation(cx_, OpKind::Extract, type, shape, operands, {}, span_));
  }

  Value least_in_turn(Value keys, int count) {
    const ir::Type type = keys.type()->leaf_scalar();
    Shape shape = keys.type()->shape;
    shape[axis_] = count;
    Arguments found;
    const auto strike_out = [&](const Arguments& x) {
      const OpId is_found = ir_.binary(OpKind::Eq, x[0].value.scalar(), x[1].value.scalar());
      return number(cx_, ir_.select(is_found, ir_.integer(type, ir::max_of(type)), x[0].value.scalar()));
    };
    for (int i = 0; i < count; i++) {
      if (i > 0) keys = by_element(cx_, {{keys, span_}, found.back()}, strike_out, span_);
      found.push_back(
          {fold(cx_, OpKind::Reduce, keys, {axis_, true}, primitive_rule(cx_, OpKind::Min), span_), span_});
    }
    const auto in_order = [&](const Arguments& x) {
      const OpId place = own_place();
      OpId key = x[0].value.scalar();
      for (int i = 1; i < count; i++) key = ir_.select(ir_.equals(place, i), x[i].value.scalar(), key);
      return number(cx_, key);
    };
    return by_element(cx_, found, in_order, span_, shape);
  }

  Context& cx_;
  ir::Builder& ir_;
  int axis_;
  Span span_;
};

Value argsort(Context& cx, const BuiltinCall& call) {
  const Shape& shape = cx.ir[tile_argument(cx, call, 0)].shape;
  const int axis = required_axis(cx, call, shape.size());
  return Ranking(cx, axis, call.span).places(call.arguments[0].value, Direction::Ascending, shape[axis]);
}

const Type* top_type(Context& cx, const Type* values, const Type* indices) {
  Program& program = cx.program;
  const Type*& known = program.top_types[values];
  if (known) return known;
  Type type{.kind = TypeKind::Struct, .name = fmt::format("top<{}>", values->name)};
  type.members = &program.add_namespace(type.name + "::", program.top->scope);
  type.add_field({"values", values});
  type.add_field({"indices", indices});
  return known = &program.types.add(std::move(type));
}

Value topk(Context& cx, const BuiltinCall& call) {
  const Shape& shape = cx.ir[tile_argument(cx, call, 0)].shape;
  const std::vector<Value>& stated = call.template_arguments;
  const std::optional<ir::Wide> count = stated.empty() ? std::nullopt : stated[0].constant_integer();
  if (!count || stated.size() > 2)
    fail(cx, call, "`topk` needs a count and may have an axis, as in `topk<8>` or `topk<8, 0>`");
  const int axis =
      stated.size() > 1 ? axis_of(cx, call, stated[1], shape.size()) : static_cast<int>(shape.size()) - 1;
  if (*count < 1 || *count > shape[axis])
    fail(cx, call, "`topk` takes 1 to {} elements along axis {} of this tile, and not {}", shape[axis], axis,
         *count);
  const Value& tile = call.arguments[0].value;
  const Value places =
      Ranking(cx, axis, call.span).places(tile, Direction::Descending, static_cast<int>(*count));
  const Value values = pick(cx, tile, places, axis, call.span);
  return RValue{top_type(cx, values.type(), places.type()), {values.scalar(), places.scalar()}};
}

// They are checked as indices are. One that fails is moved outside the tile, where all reads as 0.
Value checked_places(Context& cx, const Argument& indices, int axis, int extent) {
  ir::Builder& ir = cx.ir;
  const auto each = [&](const Arguments& x) {
    const OpId index = ir.convert(to_integer(cx, x[0], "an index"), I64);
    const OpId from_start = ir.binary(OpKind::Le, ir.i64(0), index);
    const OpId inside = ir.both(from_start, ir.binary(OpKind::Lt, index, extent));
    const ir::Message message = {"`gather` takes index ",
                                 fmt::format(", and axis {} of the tile has {}", axis, extent)};
    const OpId fits =
        check(cx, inside,
              {.message = message, .fix = "keep the indices inside the tile, perhaps with `clamp`"}, {index});
    const OpId place = ir.convert(index, I32);
    return number(cx, ir.select(fits, place, ir.i32(extent)));
  };
  return by_element(cx, {indices}, each, indices.span);
}

}  // namespace

Value gather_in_tile(Context& cx, const BuiltinCall& call) {
  if (call.arguments.size() != 2) fail(cx, call, "from a tile, `gather<axis>` takes one tile of indices");
  const Value& tile = call.arguments[0].value;
  Shape from = tile.type()->shape;
  const int axis = required_axis(cx, call, from.size());
  Shape to = cx.ir[tile_argument(cx, call, 1)].shape;
  const Value places = checked_places(cx, call.arguments[1], axis, from[axis]);
  if (from.size() == 1) {
    const Value row = reshape(cx, places, {ir::element_count(to)}, call.span);
    return reshape(cx, pick(cx, tile, row, axis, call.span), to, call.span);
  }
  for (int i = 0; i < std::ssize(from); i++) {
    if (to.size() != from.size() || (i != axis && from[i] != to[i] && from[i] != 1 && to[i] != 1)) {
      fail(cx, call, "indices of {} do not suit a tile of {} along axis {}", places.type()->shape,
           tile.type()->shape, axis,
           Fix{"they have as many dimensions, and each other pair of extents is equal or has a 1"});
    }
    if (i != axis) from[i] = to[i] = std::max(from[i], to[i]);
  }
  const Value lines = broadcast_to(cx, tile, from, call.span);
  return pick(cx, lines, broadcast_to(cx, places, to, call.span), axis, call.span);
}

void add_tile_orders(Builtins& builtins) {
  builtins["argsort"] = {1, 1, argsort};
  builtins["topk"] = {1, 1, topk};
}

}  // namespace safecuda::frontend
