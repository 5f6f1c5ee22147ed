// Deduces the template arguments of a call.
#include <algorithm>

#include "frontend/calls/overloads.h"
#include "frontend/names/type_names.h"

namespace safecuda::frontend {
namespace {

struct Deduction {
  Context& cx;
  const std::vector<TemplateParameter>& parameters;
  std::vector<Value> found;  // For each parameter: explicit, deduced, or Nothing while it is open.

  // Gives whether the name is a parameter. The first meaning that one gets stays.
  bool settle_parameter(const Name& name, const Value& meaning) {
    if (!name.is_plain()) return false;
    const auto parameter = std::ranges::find(parameters, name.parts[0].text, &TemplateParameter::name);
    if (parameter == parameters.end()) return false;
    if (Value& slot = found[parameter - parameters.begin()]; slot.is<Nothing>()) slot = meaning;
    return true;
  }

  void match_type(const TypeSyntax& pattern, const Type* type) {
    if (pattern.kind != TypeSyntax::Kind::Named || settle_parameter(pattern.name, TypeName{type})) return;
    const NamePart& last = pattern.name.parts.back();
    if (!last.arguments || type->template_name != last.text) return;
    const std::vector<Value>& actual = cx.program.template_arguments[type];
    for (size_t i = 0; i < std::min(actual.size(), last.arguments->size()); i++) {
      const TemplateArgument& inner = (*last.arguments)[i];
      if (inner.type) match_type(*inner.type, actual[i].type());
      if (inner.value) settle_parameter(inner.value->name, actual[i]);
    }
  }

  void match(const TypeSyntax& pattern, const Value& argument) {
    if (argument.is<List>()) return;
    if (!pattern.is_array_or_pointer()) return match_type(pattern, type_of(cx, argument));
    if (argument.is<Address>()) return match_type(pattern, argument.as<Address>().target->type());
    if (!argument.is<View>()) return;
    match_type(pattern, argument.type());
    if (pattern.extents.size() > argument.view().rank()) return;
    const View::Axes axes = argument.view().axes().last(pattern.extents.size());
    for (size_t i = 0; i < axes.size(); i++) {
      if (!pattern.extents[i] || !axes[i].own_extent()) continue;
      if (const std::optional<ir::Scalar> extent = cx.ir.constant_of(axes[i].extent))
        settle_parameter(pattern.extents[i]->name, Constant(type_of(cx, extent->type), {*extent}));
    }
  }
};

// Arguments that deduce one type must agree on it, except for constants that convert without loss of kind.
void check_agreement(Context& cx, const Callee& callee, size_t explicit_count, const Arguments& arguments,
                     const std::vector<Value>& bound) {
  const FunctionSyntax& function = *callee.syntax;
  for (size_t i = 0; i < std::min(arguments.size(), function.parameters.size()); i++) {
    const TypeSyntax& pattern = function.parameters[i].type;
    const Value& value = arguments[i].value;
    if (pattern.is_array_or_pointer() || !pattern.name.is_plain() || !value.is_data()) continue;
    for (size_t slot = explicit_count; slot < bound.size(); slot++) {
      const Type* type = bound[slot].type();
      if (function.template_parameters[slot].name != pattern.name.parts[0].text || type == value.type())
        continue;
      if (is_known_number(cx, value) && (ir::is_float(type->scalar) || !ir::is_float(value.type()->scalar)))
        continue;
      if (value.is_untyped() && ir::is_float(type->leaf_scalar())) continue;
      fail(cx, arguments[i].span, "another argument makes `{}` `{}`, and this one is `{}`",
           pattern.name.parts[0].text, type, value.type(),
           Fix{"cast it, or give the type: `{}<{}>(...)`", callee.name, type->name});
    }
  }
}

}  // namespace

Callee specialize(Context& cx, Callee callee, const std::vector<Value>& given, const Arguments& arguments,
                  Span span) {
  const FunctionSyntax& function = *callee.syntax;
  const std::vector<TemplateParameter>& parameters = function.template_parameters;
  Deduction deduction{cx, parameters, given};
  std::vector<Value>& deduced = deduction.found;
  deduced.resize(std::max(parameters.size(), given.size()));
  // A literal such as 0.5 takes its type from the others, and so does an integer constant.
  const auto weakness_of = [&](const Value& value) {
    if (value.is_untyped()) return 2;
    if (!is_known_number(cx, value)) return 0;
    return ir::is_float(value.type()->scalar) ? 1 : 2;
  };
  for (const int weakness : {0, 1, 2}) {
    for (size_t i = 0; i < std::min(arguments.size(), function.parameters.size()); i++) {
      if (weakness_of(arguments[i].value) == weakness)
        deduction.match(function.parameters[i].type, arguments[i].value);
    }
  }
  in_scope(cx, callee.scope, [&] {
    deduced = bind_template_parameters(cx, parameters, std::move(deduced), callee.name, span);
    callee.scope = cx.scope;
  });
  check_agreement(cx, callee, given.size(), arguments, deduced);
  callee.name += spell(deduced);
  callee.identity += identity_of(deduced);
  if (!is_template(function)) return callee;
  for (const Argument& argument : arguments) {
    const Value& value = argument.value;
    callee.argument_types += fmt::format(";{}{}", type_of(cx, value)->id, identity_of_function(value));
  }
  return callee;
}

}  // namespace safecuda::frontend
