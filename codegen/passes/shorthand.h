// Appends the pieces of code that several passes write, and that ir::Builder lacks.
#pragma once

#include <utility>

#include "codegen/analysis/boxes.h"
#include "codegen/interfaces/backend.h"

namespace safecuda::codegen {

// The I32 number of the thread in its group, and in its warp.
inline OpId add_rank(Builder& b, const ThreadGroup& group) {
  const OpId thread = b.add(OpKind::ThreadId, Type::I32);
  const OpId rank =
      group.invoke ? b.binary(OpKind::Sub, thread, invoke_parts(b[group.invoke]).first) : thread;
  b[rank].exact = rank != thread;
  b[rank].range = Range{0, group.threads - 1};
  return rank;
}

inline OpId add_lane(Builder& b) {
  return b.binary(OpKind::And, b.add(OpKind::ThreadId, Type::I32), kWarpSize - 1);
}

inline void add_barrier(Builder& b, BarrierReach reach, std::string what) {
  b.add(OpKind::Barrier, Type::Void, {}, BarrierInfo{.reach = reach, .what = std::move(what)});
}

inline void add_barrier(Builder& b, const ThreadGroup& group) {
  if (group.threads > 1)
    add_barrier(b, group.invoke ? BarrierReach::Group : BarrierReach::Block, "a tile operation");
}

inline OpId add_clamp(Builder& b, OpId value, int64_t low, int64_t high) {
  return b.binary(OpKind::Min, b.binary(OpKind::Max, value, low), high);
}

// A shuffle in the whole warp, of a number below `bound`. From lane 0 it shows that the warp agrees.
inline OpId shuffle_number(Builder& b, ShuffleKind kind, OpId number, int bound) {
  const OpId shuffled = b.add(OpKind::Shuffle, Type::I32, {number, b.i32(0), b.i32(kWarpSize)}, kind);
  b[shuffled].range = Range{0, bound - 1};
  return shuffled;
}

// Of a number that is not negative: `number / unit % size`, and all its digits, outermost first. The
// outermost is not reduced.
inline OpId digit_of(Builder& b, OpId number, int unit, int size) {
  if (size == 1) return b.i32(0);
  const OpId units = b.binary(OpKind::Div, b.convert(number, Type::U32), unit);
  return b.convert(b.binary(OpKind::Rem, units, size), Type::I32);
}

inline Registers digits_of(Builder& b, OpId number, std::span<const int> sizes) {
  Registers digits(sizes.size());
  for (size_t d = sizes.size(); d-- > 0;) {
    digits[d] = d == 0 ? number : sizes[d] == 1 ? b.i32(0) : b.binary(OpKind::Rem, number, sizes[d]);
    if (d > 0) number = b.binary(OpKind::Div, number, sizes[d]);
  }
  return digits;
}

// A loop over I32s that are not negative, which is not unrolled.
inline void add_rolled_loop(Builder& b, OpId start, OpId bound, int step,
                            const std::function<void(OpId)>& body) {
  const OpId loop = b.add(OpKind::For, Type::I32, {start, bound, b.i32(step)}, LoopInfo{.unroll = 1});
  if (const auto end = b.integer_of(bound); end > 0) b[loop].range = Range{0, static_cast<int64_t>(*end) - 1};
  b.within(loop, [&] { body(loop); });
}

// A dense Array in shared memory, and a Box of that shape at its start.
inline OpId add_matrix(Builder& b, OpId storage, const ArrayInfo& info, int rows, int columns) {
  const int64_t size = size_of(info.element);
  return b.add(OpKind::Array, Type::Void,
               {storage, b.i64(rows), b.i64(columns), b.i64(columns * size), b.i64(size)}, info);
}

inline OpId add_corner_box(Builder& b, OpId matrix, const Shape& shape) {
  const Operands extents = array_parts(b[matrix]).extents;
  const OpId zero = b.i64(0);
  return b.shaped(OpKind::Box, Type::Void, shape,
                  {matrix, b.boolean(true), zero, zero, zero, zero, extents.front(), extents.back()});
}

// Adds offsets to as many of the last coordinates.
inline void add_to_last(Builder& b, Registers& coordinates, Operands offsets) {
  const std::span<OpId> last = std::span(coordinates).last(offsets.size());
  for (size_t d = 0; d < offsets.size(); d++) last[d] = b.plus(last[d], offsets[d]);
}

// The I32 coordinates, in its Array, of the element of a shared Box at those offsets.
inline Registers add_shared_coordinates(Builder& b, const Op& box, Operands offsets) {
  Registers coordinates =
      mapped(box_parts(b.function(), box).origin, [&](OpId origin) { return b.convert(origin, Type::I32); });
  add_to_last(b, coordinates, offsets);
  return coordinates;
}

// An access with no guard, at I32 coordinates.
inline Access add_plain_access(Builder& b, OpId array, Registers coordinates) {
  for (OpId& coordinate : coordinates) coordinate = b.convert(coordinate, Type::I64);
  return {array, b.boolean(true), std::move(coordinates)};
}

// Whether an access lies inside its Array.
inline OpId add_is_inside(Builder& b, const AccessParts& access) {
  OpId holds = b.boolean(true);
  for (size_t d = 0; d < access.coordinates.size(); d++) {
    holds = b.both(holds, b.binary(OpKind::Le, b.i64(0), access.coordinates[d]));
    holds =
        b.both(holds, b.binary(OpKind::Lt, access.coordinates[d], array_parts(b[access.array]).extents[d]));
  }
  return holds;
}

// A Box's guard, and that its origin is within bounds in the dimensions that it does not span.
inline OpId add_outer_guard(Builder& b, const Op& box) {
  const BoxParts parts = box_parts(b.function(), box);
  OpId guard = parts.guard;
  for (size_t d = 0; d < parts.origin.size() - box.shape.size(); d++) {
    if (!stays_above_low(b.function(), box, d))
      guard = b.both(guard, b.binary(OpKind::Le, parts.low[d], parts.origin[d]));
    if (!stays_below_high(b.function(), box, d))
      guard = b.both(guard, b.binary(OpKind::Lt, parts.origin[d], parts.high[d]));
  }
  return guard;
}

// An I64 that is the origin wherever that is near any array. Differences from it cannot wrap.
inline OpId tame_origin(Builder& b, OpId origin) {
  constexpr int64_t kFarthest = int64_t{1} << 62;
  const Op& op = b[origin];
  const Type from = op.kind == OpKind::Convert ? b[op.operand()].type : Type::Void;
  const bool is_narrow = is_integer(from) && size_of(from) < 8;
  const bool is_near = op.range && op.range->low >= -kFarthest && op.range->high <= kFarthest;
  return is_narrow || is_near ? origin : add_clamp(b, origin, -kFarthest, kFarthest);
}

// The element of a Box that one register of each tile of offsets names, under a guard that it is inside too.
inline Access add_indexed_access(Builder& b, const Op& box, OpId guard, std::span<const Registers> offsets,
                                 int number) {
  const BoxParts parts = box_parts(b.function(), box);
  const size_t outer = parts.origin.size() - offsets.size();
  Access access{parts.array, guard, {parts.origin.begin(), parts.origin.end() - std::ssize(offsets)}};
  for (size_t d = outer; d < parts.origin.size(); d++) {
    const OpId origin = tame_origin(b, parts.origin[d]);
    const OpId offset = offsets[d - outer][number];
    const OpId above = b.binary(OpKind::Le, b.binary(OpKind::Sub, parts.low[d], origin), offset);
    const OpId below = b.binary(OpKind::Lt, offset, b.binary(OpKind::Sub, parts.high[d], origin));
    access.guard = b.both(access.guard, b.both(above, below));
    // An unsigned word takes fewer instructions to multiply by a pitch.
    const ArrayParts array = array_parts(b[parts.array]);
    const std::optional<Range> extent = b[array.extents[d]].range;
    const bool is_word = !b.constant_of(array.strides[d]) && extent && extent->high <= max_of(Type::U32);
    const OpId coordinate = b.plus(origin, offset);
    access.coordinates.push_back(is_word ? b.convert(b.convert(coordinate, Type::U32), Type::I64)
                                         : coordinate);
  }
  return access;
}

// A variable for each register.
inline Registers add_variables(Builder& b, Operands initial, const std::string& name = "tile") {
  return mapped(initial, [&](OpId value) { return b.variable(name, value); });
}

inline Registers get_each(Builder& b, Operands variables) {
  return mapped(variables, [&](OpId variable) { return b.get(variable); });
}

inline void set_each(Builder& b, const Registers& variables, const Registers& values) {
  for (size_t i = 0; i < variables.size(); i++) b.set(variables[i], values[i]);
}

// Between a tile and the thread's registers. The Join has the type and the shape of `like`.
inline Registers add_split(Builder& b, OpId tile, const Layout& layout) {
  const OpId split = b.add(OpKind::Split, Type::Void, {tile}, layout);
  Registers values;
  for (int i = 0; i < count_of(layout.registers); i++)
    values.push_back(b.add(OpKind::Result, b[tile].type, {split}, Index{i}));
  return values;
}

inline OpId add_join(Builder& b, const Op& like, Registers registers, const Layout& layout) {
  const OpId tile = b.shaped(OpKind::Join, like.type, like.shape, std::move(registers), layout);
  b[tile].layout = layout;
  return tile;
}

}  // namespace safecuda::codegen
