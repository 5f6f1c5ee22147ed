#include "frontend/names/lookup.h"

#include "frontend/names/declarations.h"
#include "frontend/names/suggestions.h"
#include "frontend/names/type_names.h"
#include "frontend/tiles/values.h"

namespace safecuda::frontend {
namespace {

Value is_same_type(Context& cx, const NamePart& part, Span span) {
  const std::vector<TemplateArgument> given = part.arguments.value_or(std::vector<TemplateArgument>{});
  if (given.size() != 2 || !given[0].type || !given[1].type) fail(cx, span, "`is_same_v` takes two types");
  const Type* first = full_type(cx, *given[0].type);
  return number(cx, cx.ir.boolean(first == full_type(cx, *given[1].type)));
}

}  // namespace

Value resolve_name(Context& cx, const Name& name) {
  Listener* const listener = cx.program.listener;
  const std::string_view first = name.parts[0].text;
  const Value* found = name.from_top ? nullptr : find_name(cx, first);
  // A variable named `std` does not hide the namespace.
  if (name.from_top ||
      (found && name.parts.size() > 1 && !found->is<Namespace*, TypeName, LazySymbol*, Poison>()))
    in_scope(cx, cx.program.top->scope, [&] { found = find_name(cx, first); });
  if (!found && name.parts.size() == 1) found = find_in(cx.program.tile_names, first, listener);
  const bool is_built_in = found && namespace_of(*found) && namespace_of(*found)->is_built_in;
  for (size_t i = 0;; i++) {
    if (!found) fail_unknown(cx, name, i);
    Value value = use_name(cx, *found, name.parts[i], name.span);
    if (listener) listener->meet(cx, name.parts[i].text, value);
    if (auto* functions = value.get_if<Functions>())
      functions->is_qualified |= i > 0 && !functions->overloads.empty() && !is_built_in;
    if (i + 1 == name.parts.size()) return value;
    const Namespace* space = value.is<TypeName>() ? value.type()->members : namespace_of(value);
    if (!space) fail(cx, Code::Name, name.span, "`{}` has no members", name.parts[i].text);
    found = find_in(*space, name.parts[i + 1].text, listener);
  }
}

Value use_name(Context& cx, const Value& found, const NamePart& part, Span span) {
  if (found.is<Poison>()) abandon(cx);
  if (found.is<Uncaptured>() && found.as<Uncaptured>() == Uncaptured::OnHost) {
    fail(cx, span, "a lambda carries only numbers and structs into a kernel, and `{}` is not one", part.text,
         Fix{"pass the array as an argument of the kernel"});
  }
  if (found.is<Uncaptured>()) {
    fail(cx, Code::Name, span, "`{}` is a variable of the function around this one, and is not captured",
         part.text, Fix{"start a lambda with `[=]` to copy what it uses, or `[&]` to refer to it"});
  }
  if (found.is<LazySymbol*>())
    return instantiate(cx, *found.as<LazySymbol*>(), template_arguments(cx, part), span);
  if (const auto* builtin = found.get_if<BuiltinTemplate>()) {
    switch (*builtin) {
      case BuiltinTemplate::IsSame: return is_same_type(cx, part, span);
      case BuiltinTemplate::Tile:
        return TypeName{tile_type(cx, part.text, template_arguments(cx, part), span)};
      case BuiltinTemplate::Pipeline: return TypeName{pipeline_type(cx, part, span)};
    }
  }
  if (!part.arguments) return found;
  if (found.is<Functions>()) {
    Functions instance = found.as<Functions>();
    instance.template_arguments = template_arguments(cx, part);
    return instance;
  }
  if (const auto* type = found.get_if<TypeName>(); type && type->pattern)
    return instantiate(cx, *type->pattern, template_arguments(cx, part), span);
  fail(cx, span, "`{}` is not a template", part.text);
}

Namespace* namespace_of(const Value& value) {
  return value.is<Namespace*>() ? value.as<Namespace*>() : nullptr;
}

const Cut& cut_of(Context& cx, const Value& named, std::string_view name, Span span) {
  const Cut* cut = use_name(cx, named, {name}, span).as<GroupName>().cut;
  if (!cut) abandon(cx);
  return *cut;
}

}  // namespace safecuda::frontend
