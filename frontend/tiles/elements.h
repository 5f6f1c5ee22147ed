// Turns scalar code into the region of a Map, a Reduce or a Scan, and broadcasts a Map's operands.
#pragma once

#include "frontend/tiles/values.h"

namespace safecuda::frontend {

using ElementRule = std::function<Value(const Arguments&)>;

Shape with_rank(Shape shape, size_t rank);  // By leading axes of size 1.
Shape common_shape(Context& cx, const Arguments& arguments, Span span);
OpId reshape(Context& cx, OpId tile, const Shape& shape, Span span);
OpId broadcast_to(Context& cx, OpId tile, const Shape& shape, Span span);
// The same two, for every member.
Value reshape(Context& cx, const Value& tile, const Shape& shape, Span span);
Value broadcast_to(Context& cx, const Value& tile, const Shape& shape, Span span);
// Applies scalar code to each element. Tiles are broadcast to one shape, and the other arguments stay as they
// are. With no tile among them, the result has `shape`.
Value by_element(Context& cx, const Arguments& arguments, const ElementRule& rule, Span span,
                 Shape shape = {});
// Code that gives several numbers for one: from its arguments, what gives the number at an I32 position.
using PartsRule = std::function<std::function<OpId(OpId)>(const Arguments&)>;
// For a thread's numbers it gives an array of `count`. For tiles it gives one with that axis `count` times as
// long.
Value by_parts(Context& cx, const Arguments& arguments, int count, int axis, const PartsRule& rule,
               Span span);
// A Reduce or a Scan, whose rule combines two elements.
Value fold(Context& cx, OpKind kind, const Value& tile, ir::FoldInfo info, const ElementRule& rule,
           Span span);
Value convert_elements(Context& cx, const Value& tile, const Type* element, Span span);
ElementRule primitive_rule(Context& cx, OpKind kind);
Value where(Context& cx, const Arguments& arguments, Span span);

}  // namespace safecuda::frontend
