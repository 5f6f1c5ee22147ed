// Tiles: their types, the operations on them, and the boxes of memory that those touch.
//
// A tile is data with one "scalar", whose operation has a shape. So variables, parameters, results and struct
// members hold tiles as they hold numbers.
#pragma once

#include "frontend/builtins/builtins.h"

namespace safecuda::frontend {

using ir::Shape;

// values.cpp
const Type* tile_type(Elaborator& elaborator, const Type* element, const Shape& shape, Span span);
// From `<T, dims...>`, or from `<dims...>` where the element type is given.
const Type* tile_type(Elaborator& elaborator, std::string_view owner, std::span<const Value> arguments,
                      Span span, const Type* element = nullptr);
std::string spell(const Shape& shape);  // "64 x 32"
bool is_tile(const Value& value);
bool has_tile(const Arguments& arguments);
// The argument's operation, or an error that names the call.
OpId tile_argument(const BuiltinCall& call, size_t position);
Value tile_value(Elaborator& elaborator, OpId tile);
// Adds a collective of the current group. The shape is empty where it gives no tile.
OpId add_tile_operation(Elaborator& elaborator, OpKind kind, ir::Type type, Shape shape,
                        std::vector<OpId> operands, ir::Attribute attribute, Span span);
// In the current group, or in each block of a wider one.
void require_uniform_for_tiles(Elaborator& elaborator, OpId value, std::string what, Span span);
void check_holds_no_tile(Elaborator& elaborator, const Type* type, Span span);
// These names are in no namespace: any declaration of the program's own comes first.
const Builtins& tile_functions();

// elements.cpp
using ElementRule = std::function<Value(const Arguments&)>;
// Applies scalar code to each element. Tiles are broadcast to one shape, and the other arguments stay as they
// are. With no tile among them, the result has `shape`.
Value by_element(Elaborator& elaborator, const Arguments& arguments, const ElementRule& rule, Span span,
                 Shape shape = {});
// A Reduce or a Scan, whose rule combines two elements.
Value fold(Elaborator& elaborator, OpKind kind, const Value& tile, ir::FoldInfo info, const ElementRule& rule,
           Span span);
Shape common_shape(Elaborator& elaborator, const Arguments& arguments, Span span);
OpId broadcast_to(Elaborator& elaborator, OpId tile, const Shape& shape, Span span);
OpId reshape(Elaborator& elaborator, OpId tile, const Shape& shape, Span span);
Value convert_elements(Elaborator& elaborator, const Value& tile, const Type* element, Span span);
// From a tile of the same shape, or from a number.
Value convert_to_tile(Elaborator& elaborator, const Value& value, const Type* type, Span span);
Value where(Elaborator& elaborator, const Arguments& arguments, Span span);

// memory.cpp
// The Box of this shape, from one index for each dimension of the array, clipped to that view. The indices
// are loaded already, and are required to be uniform. `what` names the operation in messages.
OpId make_box(Elaborator& elaborator, const Argument& array, std::span<const Argument> indices,
              const Shape& shape, std::string_view what, Span span);
// The Box of all of a shared array, row or window of constant extents. It clips nothing.
OpId make_shared_box(Elaborator& elaborator, const Argument& array, std::string_view what, Span span);
void add_tile_accesses(Builtins& builtins);

// folds.cpp and shapes.cpp
// What sums of such elements are computed in: at least `int` or `float`.
ir::Type accumulator_type(ir::Type element);
void add_tile_folds(Builtins& builtins);
void add_tile_shapes(Builtins& builtins);
// The call's one template argument. Negative ones count from the last axis.
std::optional<int> axis_argument(const BuiltinCall& call, size_t rank);
int required_axis(const BuiltinCall& call, size_t rank);

// scopes.cpp
// Reports each tile that is used outside its scope, is too large for its group, or stands for a number.
// `call_scopes` are the Invokes that calls opened.
void check_tile_uses(Elaborator& elaborator, const ir::Function& function, const std::set<OpId>& call_scopes);

}  // namespace safecuda::frontend
