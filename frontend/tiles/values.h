// The types and values of tiles. A tile of numbers is data with one "scalar", whose operation has a shape,
// and a tile of structs has one for each member. So variables, parameters, results and struct members hold
// tiles as they hold numbers.
#pragma once

#include "frontend/core/builtin.h"

namespace safecuda::frontend {

using ir::Shape;

const Type* tile_type(Context& cx, const Type* element, const Shape& shape, Span span);
// From `<T, dims...>`, or from `<dims...>` where the element type is given.
const Type* tile_type(Context& cx, std::string_view owner, std::span<const Value> arguments, Span span,
                      const Type* element = nullptr);
bool has_tile(const Arguments& arguments);
// The argument's type, or an error that names the call.
const Type* any_tile_argument(Context& cx, const BuiltinCall& call, size_t position);
// The same for a tile of numbers, which gives its operation.
OpId tile_argument(Context& cx, const BuiltinCall& call, size_t position);
Value tile_value(Context& cx, OpId tile);  // Or the number, or the nothing, that a tile operation gives.
// A tile of such elements, from the operation of each member.
Value tile_of(Context& cx, const Type* element, std::vector<OpId> members, Span span);
void check_no_template_arguments(Context& cx, const BuiltinCall& call);
// Adds a collective of the current group. The shape is empty where it gives no tile. One that takes a Box is
// a step of its own.
OpId add_tile_operation(Context& cx, OpKind kind, ir::Type type, Shape shape, std::vector<OpId> operands,
                        ir::Attribute attribute, Span span);
// In the current group, or in each block of a wider one.
void require_uniform_for_tiles(Context& cx, OpId value, std::string what, Span span);
// Any declaration of the program's own comes before these.
const Builtins& tile_functions();
// What sums of such elements are computed in: at least `int` or `float`.
ir::Type accumulator_type(ir::Type element);
// The call's one template argument. Negative ones count from the last axis.
std::optional<int> axis_argument(Context& cx, const BuiltinCall& call, size_t rank);
int required_axis(Context& cx, const BuiltinCall& call, size_t rank);
int axis_of(Context& cx, const BuiltinCall& call, const Value& stated, size_t rank);

// In struct_arrays.cpp. The load, gather or store, made for each member where the array's elements are
// structs.
Builtin for_each_member(Builtin access);
// In orders.cpp: `gather` from a tile.
Value gather_in_tile(Context& cx, const BuiltinCall& call);

// These are in folds.cpp, memory.cpp, shapes.cpp, orders.cpp, random.cpp, four_bits.cpp and scopes.cpp.
void add_tile_folds(Builtins& builtins);
void add_tile_accesses(Builtins& builtins);
void add_tile_shapes(Builtins& builtins);
void add_tile_orders(Builtins& builtins);
void add_random_numbers(Builtins& builtins);
void add_four_bit_numbers(Builtins& builtins);
// Reports each tile that is used outside its scope, is too large for its group, or stands for a number.
void check_tile_uses(Context& cx);

}  // namespace safecuda::frontend
