#include "frontend/variables/variables.h"

#include "frontend/groups/hierarchy.h"
#include "frontend/names/declarations.h"
#include "frontend/names/type_names.h"
#include "frontend/values/conversions.h"
#include "frontend/values/places.h"
#include "frontend/values/storage.h"
#include "frontend/variables/closures.h"
#include "frontend/variables/latches.h"
#include "frontend/variables/memory.h"

namespace safecuda::frontend {
namespace {

// A thread's own number, struct or array, or a handle such as a lambda.
Value declare_value(Context& cx, const Variable& variable, const Argument* initial) {
  const TypeSyntax& syntax = variable.type;
  const std::string name(variable.name);
  if (!initial && (syntax.is_pointer || syntax.is_reference))
    fail(cx, variable.span, "`{}` cannot be assigned later, so it needs its target here", name);
  if (!syntax.extents.empty() && is_in_host_function(cx)) return declare_scratch(cx, variable, initial);
  const Type* type = declared_type(cx, variable, initial);
  if (!type->is_data()) {
    if (initial && type->kind == TypeKind::Handle && !initial->value.is<List>()) {
      const Value handle = convert(cx, initial->value, type, initial->span);
      return syntax.is_reference ? handle : copy_handle(cx, handle, initial->span);
    }
    fail(cx, variable.span, "`{}` cannot have the type `{}`", name, type,
         Fix{type->is_pipeline() ? "a pipeline is `SHARED`" : ""});
  }
  const std::optional<Level> level = stated_level(cx, syntax);
  if (level && type->has_array && may_be_wider(cx, *level, thread_level(cx))) {
    fail(cx, Code::Level, variable.span, "a local array belongs to its thread",
         Fix{"use `SHARED` for a group's array, or `<>` for a view"});
  }
  if (is_blank(initial) && type->kind == TypeKind::Array && !type->has_initializers) {
    View array = make_storage(cx, OpKind::Local, {name}, type, variable.span);
    array.is_const = syntax.is_const;
    return array;
  }
  const Span span = initial ? initial->span : variable.span;
  const Value value = convert(cx, initial ? initial->value : List{}, type, span);
  require_uniform_value(cx, value, level, name, span);
  return make_variable(cx, name, value, syntax.is_const || cx.mode.is_exact(), variable.span, level);
}

// `start` gets the initial value as it was before its conversion, if it is a number.
Value meaning_of(Context& cx, const Variable& variable, OpId& start) {
  if (variable.is_shared && is_in_host_function(cx))
    fail(cx, variable.span, "a host function has no shared memory",
         Fix{"leave out `SHARED` for a scratch array on the device"});
  if (variable.is_static && !variable.is_shared && !variable.is_constexpr && !variable.type.is_const) {
    fail(cx, variable.span, "no variable outlives its function",
         Fix{"use `SHARED`, or an array that the kernel is given"});
  }
  if (variable.is_constexpr) return define_constant(cx, variable);
  if (!variable.initializer && !variable.type.is_array_or_pointer() &&
      base_type(cx, variable.type) == cx.program.types.of(Handle::Counter))
    return declare_counter(cx, variable);
  // With an initial value and no extents, it is another name for a latch or a part of one.
  if ((!variable.initializer || variable.type.is_array_or_pointer()) && is_latch(cx, variable.type))
    return declare_latch(cx, variable);
  if (variable.is_shared) {
    const Type* type = base_type(cx, variable.type);
    return type && type->is_pipeline() ? declare_pipeline(cx, variable) : declare_shared(cx, variable);
  }
  if (asks_for_no_clearing(cx, variable)) {
    if (!variable.type.extents.empty() && is_in_host_function(cx))
      return declare_scratch(cx, variable, nullptr);
    fail(
        cx, variable.initializer->span, "only `SHARED` memory and scratch arrays can be `unwritten`",
        Fix{"leave it out: a thread's own variables start as zero, at no cost where they are written first"});
  }
  if (!variable.initializer) return declare_value(cx, variable, nullptr);
  Argument initial{evaluate(cx, *variable.initializer), variable.initializer->span};
  if (!variable.is_view && !variable.type.is_reference) initial.value = load(cx, initial.value, initial.span);
  if (initial.value.is_number()) start = initial.value.scalar();
  return initialize_variable(cx, variable, initial);
}

}  // namespace

Value initialize_variable(Context& cx, const Variable& variable, const Argument& initial) {
  const TypeSyntax& type = variable.type;
  const Type* base = base_type(cx, type);
  const bool names_data = base && base->is_data();
  const bool is_alias = initial.value.is_array() &&
                        (type.extents.empty() ? !names_data : type.is_reference || !type.extents[0]);
  if (variable.is_view && !type.is_array_or_pointer() && names_data) {
    fail(cx, variable.span, "a view is a pointer, an array or `auto`",
         Fix{"write `*{0}` or `{0}[n]`", variable.name});
  }
  if (variable.is_view || type.is_pointer || is_alias)
    return make_view(cx, initial, variable, stated_level(cx, type), ViewOf::Variable);
  return type.is_reference ? bind_reference(cx, variable, initial) : declare_value(cx, variable, &initial);
}

Value bind_reference(Context& cx, const Variable& variable, const Argument& source) {
  const Type* type = base_type(cx, variable.type);
  Value value = source.value;
  const bool is_const = variable.type.is_const;
  if (!value.is_place() || (type && type != value.type())) {
    if (!is_const && type && type->is_data()) {
      fail(cx, source.span, "`{}` refers to a `{}` that can be assigned, and `{}` is not one", variable.name,
           type, source.span);
    }
    const Argument loaded{load(cx, value, source.span), source.span};
    Value copy = declare_value(cx, variable, &loaded);
    copy.add_const(value.is_const());
    return copy;
  }
  if (value.is_const() && !is_const && type)
    fail(cx, source.span, "`{}` is const, and `{}` is not", source.span, variable.name);
  value = settle(cx, std::move(value), source.span);
  value.add_const(is_const);
  return value;
}

OpId declare_in_body(Context& cx, const Declaration& declaration) {
  OpId start;
  if (const Variable* variable = declaration.variable) {
    if (!attempt(cx, [&] { declare(cx, variable->name, variable->span, meaning_of(cx, *variable, start)); }))
      bind_name(cx, variable->name, Poison{});
  } else {
    declare_locally(cx, declaration);
  }
  return start;
}

}  // namespace safecuda::frontend
