#include "frontend/names/type_names.h"

#include <ranges>

#include "frontend/names/lookup.h"
#include "frontend/values/constants.h"
#include "frontend/values/conversions.h"
#include "frontend/values/places.h"
#include "frontend/values/storage.h"
#include "ir/evaluate/primitive.h"

namespace safecuda::frontend {
namespace {

Value template_argument(Context& cx, const TemplateArgument& argument) {
  return argument.type ? Value(TypeName{named_type(cx, *argument.type)})
                       : evaluate_constant(cx, *argument.value, nullptr);
}

// An integer parameter takes only an integer that it holds.
Constant convert_argument(Context& cx, const Constant& given, const Type* type, std::string_view name,
                          Span span) {
  Constant result = evaluate_constant(
      cx, span, [&] { return convert(cx, load(cx, materialize(cx, given, name, span), span), type, span); });
  const ir::Scalar before = given.scalar();
  const bool fits =
      !ir::is_float(before.type) && ir::integer_value(before) == ir::integer_value(result.scalar());
  if (fits || ir::is_float(type->scalar)) return result;
  fail(cx, span, "{} does not fit `{}`, which is `{}`", ir::to_string(before), name, type);
}

}  // namespace

const Type* base_type(Context& cx, const TypeSyntax& syntax) {
  const auto nested = nest(cx, syntax.span);
  switch (syntax.kind) {
    case TypeSyntax::Kind::Builtin: return type_of(cx, syntax.builtin);
    case TypeSyntax::Kind::Auto: return nullptr;
    case TypeSyntax::Kind::Decltype: return type_of_operand(cx, *syntax.operand);
    case TypeSyntax::Kind::Named: break;
  }
  const Value named = resolve_name(cx, syntax.name);
  if (!named.is<TypeName>()) fail(cx, syntax.span, "`{}` is not a type", syntax.span);
  return named.type();
}

const Type* full_type(Context& cx, const TypeSyntax& syntax) {
  if (syntax.is_pointer) {
    fail(cx, syntax.span, "only a variable or a parameter can be a pointer",
         Fix{"memory keeps its type: use indices, and `bit_cast` on the values"});
  }
  const Type* type = base_type(cx, syntax);
  if (!type) fail(cx, syntax.span, "there is nothing here to deduce `auto` from");
  for (const Expr* extent : std::views::reverse(syntax.extents)) {
    if (!extent) fail(cx, syntax.span, "this array needs a size");
    type = array_type(cx, type, evaluate_integer(cx, *extent, "an array's size", 0, INT64_MAX), extent->span);
  }
  return type;
}

const Type* named_type(Context& cx, const TypeSyntax& syntax) {
  if (syntax.is_reference && !syntax.is_const)
    fail(cx, syntax.span, "only a variable, a parameter or a result can be a reference",
         Fix{"write the `&` where it is declared"});
  return full_type(cx, syntax);
}

const Type* type_of_operand(Context& cx, const Expr& expr) {
  const Override inexact(cx.mode.evaluation, cx.mode.is_exact() ? AtRunTime{} : cx.mode.evaluation);
  const Value value = deferred(cx, expr.span, [&] { return evaluate(cx, expr); }).value;
  return value.is_array() ? array_type_of(cx, value.view(), expr.span) : type_of(cx, value);
}

const Type* declared_type(Context& cx, const Variable& variable, const Argument* initial) {
  const std::vector<const Expr*>& extents = variable.type.extents;
  if (initial && variable.type.kind == TypeSyntax::Kind::Auto && extents.empty())
    return type_of(cx, initial->value);
  if (!initial || !initial->value.is<List>() || extents.empty() || extents[0])
    return full_type(cx, variable.type);
  TypeSyntax row = variable.type;
  row.extents.erase(row.extents.begin());
  const Type* element = full_type(cx, row);
  const List& list = initial->value.as<List>();
  const int64_t count = element->is_data() ? count_elements(cx, list, element, initial->span) : 0;
  return array_type(cx, element, count, variable.span);
}

const Type* pipeline_type(Context& cx, const NamePart& part, Span span) {
  constexpr int64_t kMaxDepth = 1024;
  std::vector<Value> arguments = template_arguments(cx, part);
  if (arguments.size() != 2 || !arguments[0].is<TypeName>() || !arguments[1].constant_integer()) {
    fail(cx, span, "a pipeline takes the type of a slot, and the number of slots",
         Fix{"write `SHARED pipeline<Stage, 4> pipe;`"});
  }
  const Type* slot = arguments[0].type();
  if (!slot->is_data()) fail(cx, span, "a slot cannot hold a `{}`", slot);
  const ir::Wide depth = *arguments[1].constant_integer();
  if (depth < 1 || depth > kMaxDepth)
    fail(cx, span, "a pipeline has from 1 to {} slots, and this one has {}", kMaxDepth, depth);
  arguments[1] = Constant(type_of(cx, ir::Type::I32), depth);

  const Type*& type = cx.program.pipeline_types[identity_of(arguments)];
  if (type) return type;
  Type ring{.kind = TypeKind::Handle, .element = slot, .count = static_cast<int64_t>(depth)};
  ring.template_name = "pipeline";
  ring.name = "pipeline" + spell(arguments);
  type = &cx.program.types.add(std::move(ring));
  cx.program.template_arguments[type] = std::move(arguments);
  return type;
}

std::vector<Value> template_arguments(Context& cx, const NamePart& part) {
  if (!part.arguments) return {};
  return mapped(*part.arguments, [&](const TemplateArgument& given) { return template_argument(cx, given); });
}

std::vector<Value> bind_template_parameters(Context& cx, const std::vector<TemplateParameter>& parameters,
                                            std::vector<Value> arguments, std::string_view owner, Span span) {
  if (arguments.size() > parameters.size()) {
    fail(cx, span, "`{}` takes {} template arguments, and is given {}", owner, parameters.size(),
         arguments.size());
  }
  arguments.resize(parameters.size());
  for (size_t i = 0; i < parameters.size(); i++) {
    const TemplateParameter& parameter = parameters[i];
    Value& argument = arguments[i];
    if (argument.is<Nothing>()) {
      if (!parameter.fallback.type && !parameter.fallback.value) {
        fail(cx, span, "nothing here says what `{}` of `{}` is", parameter.name, owner,
             Fix{"give it: `{}<...>`", owner});
      }
      argument = template_argument(cx, parameter.fallback);
    }
    if (argument.is<TypeName>() != !parameter.type) {
      fail(cx, span, "`{}` of `{}` is a {}", parameter.name, owner,
           parameter.type ? "value, and is given a type" : "type, and is given a value");
    }
    if (parameter.type && parameter.type->kind != TypeSyntax::Kind::Auto) {
      const Type* type = full_type(cx, *parameter.type);
      if (argument.type() != type)
        argument = convert_argument(cx, argument.as<Constant>(), type, parameter.name, span);
    }
    bind_name(cx, parameter.name, argument);
  }
  return arguments;
}

}  // namespace safecuda::frontend
