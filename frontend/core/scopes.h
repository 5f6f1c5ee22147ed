// Finds the names in sight, and declares more.
#pragma once

#include "frontend/core/context.h"

namespace safecuda::frontend {

enum class NameOf : uint8_t { Value, Group };

// Null if there is none. The listener learns where the name is declared.
const Value* find_in(const Namespace& space, std::string_view name, Listener* listener = nullptr);
// The names of groups are apart from all others. Null if there is none.
const Value* find_name(Context& cx, std::string_view name, NameOf kind = NameOf::Value);
// As `declare`, where the name may hide one of the same braces.
void bind_name(Context& cx, std::string_view name, Value value, Binding::Kind kind = Binding::Kind::Name);
// Nothing if one of them is not a constant.
std::optional<std::vector<ir::Scalar>> known_scalars(Context& cx, std::span<const OpId> values);
// For code that may run where the variables in sight do not exist: a lambda's, or a local struct's.
void hide_state(Context& cx);
void declare(Context& cx, std::string_view name, Span span, Value value);
// What the action declares is forgotten after it.
auto in_scope(Context& cx, Scope scope, const auto& action) {
  const Override names(cx.scope, scope);
  const Override start(cx.block_start, scope);
  return action();
}
auto in_braces(Context& cx, const auto& action) { return in_scope(cx, cx.scope, action); }

}  // namespace safecuda::frontend
