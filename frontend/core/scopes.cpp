#include "frontend/core/scopes.h"

#include "frontend/core/diagnose.h"

namespace safecuda::frontend {
namespace {

// Passing over this many bindings counts as one step.
constexpr int kBindingsPerStep = 64;

const std::pair<const std::string_view, Value>* entry_in(const Namespace& space, std::string_view name) {
  if (const auto found = space.names.find(name); found != space.names.end()) return &*found;
  for (const Namespace* used : space.used) {
    if (const auto found = used->names.find(name); found != used->names.end()) return &*found;
  }
  return nullptr;
}

}  // namespace

const Value* find_in(const Namespace& space, std::string_view name, Listener* listener) {
  const auto* entry = entry_in(space, name);
  if (entry && listener) listener->link(name, entry->first);
  return entry ? &entry->second : nullptr;
}

const Value* find_name(Context& cx, std::string_view name, NameOf kind) {
  static const Value uncaptured = Uncaptured::OutsideLambda;
  Listener* const listener = cx.program.listener;
  const Value* found = nullptr;
  bool is_fenced = false;
  int64_t passed = 0;
  for (Scope binding = cx.scope; binding && !found; binding = binding->outer, passed++) {
    if (binding->kind == Binding::Kind::Fence) {
      is_fenced = true;
    } else if (binding->kind == Binding::Kind::Namespace) {
      const Namespace& space = *binding->value.as<Namespace*>();
      if (kind == NameOf::Value) found = find_in(space, name, listener);
      passed += std::ssize(space.used);
    } else if (binding->name == name && binding->value.is<GroupName>() == (kind == NameOf::Group)) {
      found = is_fenced && binding->value.holds_state() ? &uncaptured : &binding->value;
      if (listener) listener->link(name, binding->name);
      if (listener && kind == NameOf::Group) listener->meet(cx, name, binding->value);
    }
  }
  cx.program.steps_left -= passed / kBindingsPerStep;
  return found;
}

void bind_name(Context& cx, std::string_view name, Value value, Binding::Kind kind) {
  // A binding is kept to the end, so it is charged for its memory.
  constexpr int kStepsPerBinding = 4;
  cx.program.steps_left -= kStepsPerBinding;
  if (value.is<RValue>()) {
    if (auto known = known_scalars(cx, value.scalars())) value = Constant(value.type(), std::move(*known));
  }
  cx.scope = &cx.program.bindings.emplace_back(Binding{cx.scope, kind, name, std::move(value)});
}

std::optional<std::vector<ir::Scalar>> known_scalars(Context& cx, std::span<const OpId> values) {
  std::vector<ir::Scalar> known;
  for (const OpId value : values) {
    if (!cx.ir.constant_of(value)) return std::nullopt;
    known.push_back(*cx.ir.constant_of(value));
  }
  return known;
}

void hide_state(Context& cx) {
  cx.scope = &cx.program.bindings.emplace_back(Binding{cx.scope, Binding::Kind::Fence});
}

void declare(Context& cx, std::string_view name, Span span, Value value) {
  if (name.empty()) return;
  int64_t passed = 0;
  for (Scope binding = cx.scope; binding != cx.block_start; binding = binding->outer, passed++) {
    if (binding->name != name || binding->value.is<GroupName>() != value.is<GroupName>()) continue;
    reject(cx, Code::Name, span, "`{}` is already declared here", name);
    break;
  }
  spend(cx, span, passed / kBindingsPerStep);
  if (cx.program.listener) cx.program.listener->meet(cx, name, value);
  bind_name(cx, name, std::move(value));
}

}  // namespace safecuda::frontend
