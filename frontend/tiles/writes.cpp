#include "frontend/tiles/writes.h"

#include "frontend/tiles/elements.h"
#include "frontend/values/conversions.h"

namespace safecuda::frontend {

std::span<const Argument> indices_of(const BuiltinCall& call) {
  return std::span(call.arguments).subspan(1, call.arguments[0].value.view().rank());
}

const Argument* mask_of(Context& cx, const BuiltinCall& call) {
  const Value& array = call.arguments[0].value;
  const Argument& last = call.arguments.back();
  if (!array.is_array() || call.arguments.size() != array.view().rank() + 3) return nullptr;
  if (last.value.is_tile() && last.value.type()->leaf_scalar() == ir::Type::Bool) return &last;
  // After a number, it is more likely the value after one index too many.
  if (!call.arguments[call.arguments.size() - 2].value.is_tile() || indices_of(call).front().value.is_tile())
    return nullptr;
  fail(cx, last.span, "the mask of `{}` is a tile of `bool`, and this is {}", call.name, last.value,
       Fix{last.value.is_tile() ? "compare it, as in `mask != 0`" : "put the call under an `if`"});
}

OpId written_tile(Context& cx, const BuiltinCall& call, const Write& write, const Shape& shape) {
  const Argument& given = call.arguments[1 + indices_of(call).size()];
  const Type* type = tile_type(cx, call.arguments[0].value.type(), shape, call.span);
  const Value spread = given.value.is_tile() ? broadcast_to(cx, given.value, shape, call.span) : given.value;
  const Value tile = spread.is_tile() ? convert_elements(cx, spread, type->element, call.span)
                                      : convert(cx, spread, type, given.span);
  if (!write.negates) return tile.scalar();
  const auto negate = [&](const Arguments& x) {
    return number(cx, cx.ir.primitive(OpKind::Neg, type->element->scalar, x[0].value.scalars()));
  };
  return by_element(cx, {{tile, given.span}}, negate, call.span).scalar();
}

std::vector<OpId> own_offsets(Context& cx, const Shape& shape, size_t rank, Span span) {
  std::vector<OpId> offsets;
  const auto axes = static_cast<int>(shape.size());
  for (int axis = axes - static_cast<int>(rank); axis < axes; axis++) {
    const auto offset = [&](const Arguments&) {
      const OpId own =
          axis < 0 ? cx.ir.i32(0) : cx.ir.add(OpKind::Coordinate, ir::Type::I32, {}, ir::Index{axis});
      return number(cx, cx.ir.convert(own, ir::Type::I64));
    };
    offsets.push_back(by_element(cx, {}, offset, span, shape).scalar());
  }
  return offsets;
}

OpId masked_offsets(Context& cx, const Argument& mask, OpId offsets, Span span) {
  const auto choose = [&](const Arguments& x) {
    return number(cx, cx.ir.select(x[0].value.scalar(), x[1].value.scalar(), cx.ir.i64(ir::kMaskedOut)));
  };
  return by_element(cx, {mask, {tile_value(cx, offsets), span}}, choose, span, cx.ir[offsets].shape).scalar();
}

}  // namespace safecuda::frontend
