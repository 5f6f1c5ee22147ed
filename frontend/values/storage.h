// Makes variables, and storage with its arrays.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

// The strides count elements, and are row-major if there are none. With no extents, it is one variable.
View make_arrays(Context& cx, OpId storage, const std::string& name, const Type* element,
                 const std::vector<OpId>& extents, std::vector<OpId> strides = {});
View make_contents(Context& cx, OpId storage, const std::string& name, const Type* type);
// Shared, Local or State storage.
View make_storage(Context& cx, OpKind kind, ir::StorageInfo info, const Type* type, Span span);
// Fills an array that starts as zeros.
void store_nonzero(Context& cx, const View& array, const std::vector<OpId>& scalars, Span span);
// A const number is its value, a struct is split into its fields, and an array is Local storage.
Value make_variable(Context& cx, const std::string& name, const Value& initial, bool is_const, Span span,
                    const std::optional<Level>& level = {});
RValue field_of(const RValue& whole, const Field& field);
void check_holds_no_tile(Context& cx, const Type* type, Span span);
const Type* array_type(Context& cx, const Type* element, int64_t count, Span span);
// A handle, unless each extent is a constant of the view's own.
const Type* array_type_of(Context& cx, const View& view, Span span);

}  // namespace safecuda::frontend
