#include "frontend/variables/closures.h"

#include "frontend/names/lookup.h"
#include "frontend/values/places.h"
#include "frontend/values/storage.h"

namespace safecuda::frontend {
namespace {

Value capture(Context& cx, std::string_view name, const Value& value, bool is_const, Span span) {
  if (value.is<Closure>()) return copy_handle(cx, value, span);
  is_const |= value.is_const();
  if (value.is_place()) return make_variable(cx, std::string(name), load(cx, value, span), is_const, span);
  if (!value.is_array()) return value;
  // A view is a handle, so only a thread's own array is copied.
  const View& view = value.view();
  const bool is_local = !view.decays && !view.arrays().empty() &&
                        cx.ir[view.storage()].kind == OpKind::Local &&
                        ir::table_of(cx.function, view.arrays()[0]).empty();
  if (!is_local || (view.is_const && !view.declared_at.file)) return value;
  const Type* type = array_type_of(cx, view, span);
  if (type->kind != TypeKind::Array) return value;
  check_copyable(cx, type, span);
  return make_variable(cx, std::string(name), RValue{type, load_scalars(cx, value, span)}, is_const, span);
}

Value capture_named(Context& cx, const Capture& entry, bool is_const) {
  const auto& [kind, name, span, by_reference, initializer] = entry;
  Value value = initializer ? evaluate(cx, *initializer) : resolve_name(cx, {{{name}}, span});
  if (initializer && !by_reference) value = load(cx, value, span);
  if (initializer && value.is<RValue>())
    value = make_variable(cx, std::string(name), value, by_reference && value.is_const(), span);
  if (initializer && !by_reference && value.is_array()) value = copy_handle(cx, value, span);
  if (value.is<List, Nothing>()) fail(cx, entry.span, "this has no type to capture");
  return by_reference ? settle(cx, std::move(value), span) : capture(cx, name, value, is_const, span);
}

}  // namespace

Value copy_handle(Context& cx, Value handle, Span span) {
  if (handle.is_array()) handle.get_if<View>()->decays = true;
  if (!handle.is<Closure>() || !handle.holds_state()) return handle;
  const auto nested = nest(cx, span);
  Captures copy = *handle.as<Closure>().captures;
  bool is_changed = false;
  for (auto& [name, value, is_copy, kind] : copy.entries) {
    const auto* inner = value.get_if<Closure>();
    if (!is_copy || (!inner && (copy.syntax->is_const || value.is_const()))) continue;
    Value own = value.is<RValue>() ? make_variable(cx, std::string(name), value, false, span)
                                   : capture(cx, name, value, false, span);
    is_changed |= !inner || own.as<Closure>().captures != inner->captures;
    value = std::move(own);
  }
  return is_changed ? close_over(cx, std::move(copy), handle.type()) : handle;
}

Value make_closure(Context& cx, const FunctionSyntax& lambda) {
  std::vector<Captured> captures;
  const Capture* fallback = nullptr;
  std::set<std::string_view> named;
  for (const Capture& entry : lambda.captures) {
    if (entry.kind == Capture::Kind::Named) {
      named.insert(entry.name);
      captures.push_back({entry.name, capture_named(cx, entry, lambda.is_const), !entry.by_reference});
    } else if (!fallback || entry.kind == Capture::Kind::Default) {
      fallback = &entry;
    }
  }
  if (fallback) {
    const bool refers = fallback->by_reference || fallback->kind == Capture::Kind::This;
    if (const Value* object = find_name(cx, "this"); object && object->is<Address>())
      captures.push_back({"this", *object});
    for (const std::string_view name : lambda.mentioned) {
      spend(cx, lambda.span);
      if (const Value* group = find_name(cx, name, NameOf::Group); group && group->holds_state())
        captures.push_back({name, *group});
      const Value* value = named.contains(name) ? nullptr : find_name(cx, name);
      if (!value || !value->holds_state()) continue;
      Scope binding = cx.scope;
      while (&binding->value != value) binding = binding->outer;
      // `[=]` copies `this`, and not what it points to.
      const bool is_copy = !refers && binding->kind != Binding::Kind::Field;
      captures.push_back({name, is_copy ? capture(cx, name, *value, lambda.is_const, lambda.span) : *value,
                          is_copy, binding->kind});
    }
  }
  return close_over(cx, {&lambda, cx.scope, std::move(captures)},
                    &cx.program.types.add({TypeKind::Handle, "lambda"}));
}

Value close_over(Context& cx, Captures captures, const Type* type) {
  in_scope(cx, captures.around, [&] {
    hide_state(cx);
    for (const Captured& captured : captures.entries)
      bind_name(cx, captured.name, captured.value, captured.kind);
    captures.scope = cx.scope;
  });
  return Closure{type, std::make_shared<Captures>(std::move(captures))};
}

}  // namespace safecuda::frontend
