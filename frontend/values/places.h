// Reads and writes places: variables, members and the elements of arrays.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

enum class WriteBy : uint8_t { Access, View };

// Checks an element's indices, once for all the accesses to it. Any other value stays as it is.
Value settle(Context& cx, Value place, Span span);
// One access to a settled element that is a number.
OpId access(Context& cx, OpKind kind, const View& element, std::vector<OpId> values, Span span,
            ir::AccessInfo info = {});
// Visits the numbers of a struct, or of an array of constant size, in memory order.
void for_each_scalar(Context& cx, const Value& place, Span span,
                     const std::function<void(const Value&)>& visit);
// The value in a place. Anything else is its own value.
Value load(Context& cx, const Value& place, Span span);
void check_assignable(Context& cx, const Value& place, Span span);
void store(Context& cx, const Value& place, const Value& value, Span span);
// The numbers of a struct, or of an array of constant size, in memory order.
std::vector<OpId> load_scalars(Context& cx, const Value& place, Span span);
Value rvalue(Context& cx, const Expr& expr);
Argument operand_of(Context& cx, const Expr& expr);
Value member_of(Context& cx, const Value& object, const Field& field, Span span);
std::string fix_for_missing_index(const Value& value);  // Empty unless it is a row of an array.
Value subscript(Context& cx, const Value& array, OpId index, Span span);  // Of an array or an Address.
Value address_of(Context& cx, Value place, Span span);
void check_plain_access(Context& cx, const View& view, Span span);  // See `View::unless_atomic`.
// Only a group that holds the whole of a view's level may write through it, or make a writable view of it.
bool check_writable(Context& cx, const View& view, Span span, WriteBy use = WriteBy::Access);
// A view of an argument is made in the caller's scope, which is the one that must hold the array.
bool check_lendable(Context& cx, const View& view, Span span);
bool atomic_applies_to(ir::AtomicKind kind, ir::Type type);

}  // namespace safecuda::frontend
