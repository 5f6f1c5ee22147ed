#include "frontend/names/declarations.h"

#include <bit>

#include "base/numbers.h"
#include "frontend/names/lookup.h"
#include "frontend/names/type_names.h"
#include "frontend/values/constants.h"
#include "frontend/values/conversions.h"
#include "frontend/values/places.h"

namespace safecuda::frontend {
namespace {

bool is_field(const Declaration& declaration) {
  return declaration.kind == DeclarationKind::Variable && !declaration.variable->is_static;
}

void declare_in(Context& cx, Namespace& space, const Declaration& declaration, Value value) {
  if (!space.names.insert({declaration.name, std::move(value)}).second)
    reject(cx, Code::Name, declaration.span, "`{}` is already declared", declaration.name);
}

// Equal for a prototype and its definition, and not for overloads.
std::string signature_of(Context& cx, const FunctionSyntax& function) {
  std::string signature = std::to_string(function.template_parameters.size());
  for (const TemplateParameter& parameter : function.template_parameters)
    signature += parameter.type ? 'v' : 't';
  for (const Variable& parameter : function.parameters) {
    const TypeSyntax& type = parameter.type;
    std::string base = quote(cx, type.span);
    if (!is_template(function)) attempt_muted(cx, [&] { base = std::to_string(base_type(cx, type)->id); });
    const bool is_indirect = type.is_array_or_pointer() || type.is_reference;
    signature += fmt::format(",{}{}{}{}{}", is_indirect && type.is_const ? "const " : "", base,
                             type.is_reference ? "&" : "", type.is_pointer ? "*" : "",
                             std::string(type.extents.size(), '['));
  }
  return signature + (function.is_const ? " const" : "");
}

void declare_function(Context& cx, const Declaration& declaration, Namespace& space, const Type* owner) {
  const FunctionSyntax& function = *declaration.function;
  const size_t operands = function.parameters.size() + (owner ? 1 : 0);
  if (function.overloaded == Operator::Comma || (function.overloaded == Operator::Ampersand && operands == 1))
    fail(cx, function.span, "the comma, and `&` before a value, cannot be overloaded",
         Fix{"give the function a name"});
  const std::string signature = signature_of(cx, function);
  auto* known =
      space.names.try_emplace(function.name, Functions{function.name}).first->second.get_if<Functions>();
  if (!known) return declare_in(cx, space, declaration, {});
  spend(cx, function.span, std::ssize(known->overloads));
  // Entry points are launched by name. One that needs template arguments is only ever asked for, or called.
  const auto may_be_overloaded = [](const FunctionSyntax& syntax) {
    return syntax.role == FunctionRole::Device ||
           (syntax.role == FunctionRole::Host && needs_arguments(syntax));
  };
  for (FunctionSymbol* earlier : known->overloads) {
    const bool has_entry = !may_be_overloaded(function) || !may_be_overloaded(*earlier->syntax);
    if (earlier->signature != signature && !has_entry) continue;
    if (earlier->signature != signature || earlier->syntax->role != function.role ||
        (function.body && earlier->syntax->body)) {
      fail(cx, Code::Name, function.span, "`{}` is already defined", function.name,
           Note{earlier->syntax->span, "the first one is here"});
    }
    earlier->declarations.push_back(&function);
    if (function.body) earlier->syntax = &function;
    return;
  }
  known->overloads.push_back(&cx.program.functions.emplace_back(FunctionSymbol{
      space.prefix + std::string(function.name), {&function}, &function, space.scope, owner, signature}));
}

Namespace& used_namespace(Context& cx, const Declaration& declaration) {
  Namespace* space = namespace_of(resolve_name(cx, declaration.target));
  if (!space) fail(cx, Code::Name, declaration.span, "`{}` is not a namespace", declaration.name);
  return *space;
}

void check_assertion(Context& cx, const Declaration& assertion) {
  if (evaluate_truth(cx, *assertion.value)) return;
  const std::string text =
      assertion.name.empty() ? quote(cx, assertion.value->span) : std::string(assertion.name);
  fail(cx, assertion.value->span, "static assertion failed: {}", text);
}

Value define_struct(Context& cx, const Declaration& declaration, const std::vector<Value>& arguments) {
  // Until its fields are known it is a Handle, which no field or variable can have as its type.
  Type& type = cx.program.types.add({.kind = TypeKind::Handle,
                                     .name = std::string(declaration.name) + spell(arguments),
                                     .template_name = declaration.name});
  cx.program.template_arguments[&type] = arguments;
  in_braces(cx, [&] {
    LazySymbol* symbol = arguments.empty() ? nullptr : find_name(cx, declaration.name)->as<LazySymbol*>();
    hide_state(cx);
    bind_name(cx, declaration.name, TypeName{&type, symbol});
    type.members = &cx.program.add_namespace(type.name + "::", cx.scope);
  });
  declare_members(cx, declaration.members, *type.members, &type);
  in_scope(cx, type.members->scope, [&] {
    for (const Declaration* member : declaration.members) {
      if (!is_field(*member)) continue;
      const Variable& field = *member->variable;
      if (field.type.is_pointer || field.type.is_reference) {
        fail(cx, field.span, "a pointer cannot be kept in a struct",
             Fix{"keep an index, and pass the array as a parameter"});
      }
      const Type* field_type = full_type(cx, field.type);
      if (!field_type->is_data() || field.is_shared || field.type.level)
        fail(cx, field.span, "a field is a number, a complete struct or an array of them, with no level");
      if (type.find_field(field.name))
        fail(cx, Code::Name, field.span, "`{}` is already declared", field.name);
      spend(cx, field.span, static_cast<int64_t>(type.fields.size() / 16));
      type.add_field({field.name, field_type, field.initializer});
      if (type.bytes > kMaxTypeBytes || type.depth > kMaxNesting || type.leaf_count > kMaxValueScalars)
        exceed(cx, field.span, "`{}` is too large, or nested too deep", type.name);
    }
    if (declaration.value) {
      const int64_t alignment = evaluate_integer(cx, *declaration.value, "an alignment", 1, 1024);
      if (!std::has_single_bit(static_cast<uint64_t>(alignment)))
        fail(cx, declaration.value->span, "an alignment is a power of two");
      type.alignment = std::max(type.alignment, alignment);
    }
  });
  type.bytes = round_up(std::max<int64_t>(type.bytes, 1), type.alignment);
  type.kind = TypeKind::Struct;
  check_members(cx, declaration.members, *type.members);
  return TypeName{&type};
}

Value define(Context& cx, const Declaration& declaration, const std::vector<Value>& arguments) {
  if (declaration.kind == DeclarationKind::Struct) return define_struct(cx, declaration, arguments);
  if (declaration.kind == DeclarationKind::Alias) return TypeName{named_type(cx, *declaration.type)};
  const Variable& variable = *declaration.variable;
  if (variable.is_shared || (!variable.is_constexpr && !variable.type.is_const)) {
    fail(cx, variable.span, "`{}` is outside a function, so it must be a constant", variable.name,
         Fix{"make it `constexpr`, or pass it to the kernel as a parameter"});
  }
  return define_constant(cx, variable);
}

// Hands `add` the type, and the enumerators that are seen outside it.
void define_enum(Context& cx, const Declaration& declaration,
                 const std::function<void(const Declaration&, Value)>& add) {
  const Type* base = declaration.type ? full_type(cx, *declaration.type) : type_of(cx, ir::Type::I32);
  if (!ir::is_integer(base->scalar)) fail(cx, declaration.span, "an enum is based on an integer type");
  Type& type = cx.program.types.add({.kind = TypeKind::Enum,
                                     .name = std::string(declaration.name),
                                     .scalar = base->scalar,
                                     .is_scoped = declaration.is_scoped});
  type.members = &cx.program.add_namespace(type.name + "::", cx.scope);
  add(declaration, TypeName{&type});
  ir::Wide next = 0;
  for (const Declaration* enumerator : declaration.members) {
    if (enumerator->value) {
      in_scope(cx, type.members->scope, [&] {
        const Constant given = evaluate_constant(cx, *enumerator->value, nullptr);
        if (!given.type->is_number() || ir::is_float(given.type->scalar))
          fail(cx, enumerator->value->span, "an enumerator is an integer");
        next = ir::integer_value(given.scalar());
      });
    }
    if (next < ir::min_of(type.scalar) || next > ir::max_of(type.scalar)) {
      fail(cx, enumerator->span, "{} does not fit `{}`", next, base,
           Fix{"give the enum a wider base: `enum Name : long`"});
    }
    const Constant value(&type, next++);
    declare_in(cx, *type.members, *enumerator, value);
    if (!declaration.is_scoped) add(*enumerator, value);
  }
}

}  // namespace

void declare_members(Context& cx, std::span<const Declaration* const> members, Namespace& space,
                     const Type* owner) {
  for (const Declaration* member : members) {
    const auto nested = nest(cx, member->span);
    const auto declare_member = [&] {
      switch (member->kind) {
        case DeclarationKind::Variable:
          if (owner && is_field(*member)) return;
          [[fallthrough]];
        case DeclarationKind::Struct:
        case DeclarationKind::Alias:
          return declare_in(cx, space, *member,
                            &cx.program.lazy_symbols.emplace_back(LazySymbol{member, space.scope}));
        case DeclarationKind::Function: return declare_function(cx, *member, space, owner);
        case DeclarationKind::Enum:
          return define_enum(cx, *member, [&](const Declaration& named, Value value) {
            declare_in(cx, space, named, std::move(value));
          });
        case DeclarationKind::Namespace: {
          if (member->name.empty()) return declare_members(cx, member->members, space, owner);
          const Value* known = find_in(space, member->name);
          if (!known && &space == cx.program.top) known = find_in(*cx.program.prelude, member->name);
          Namespace* inner = known ? namespace_of(*known) : nullptr;
          if (!inner) {
            inner = &cx.program.add_namespace(fmt::format("{}{}::", space.prefix, member->name), space.scope);
            declare_in(cx, space, *member, inner);
          }
          return declare_members(cx, member->members, *inner, owner);
        }
        case DeclarationKind::UsingNamespace: return space.used.push_back(&used_namespace(cx, *member));
        case DeclarationKind::UsingName: {
          Name qualifier = member->target;
          qualifier.parts.pop_back();
          const Namespace* from =
              qualifier.parts.empty() ? cx.program.top : namespace_of(resolve_name(cx, qualifier));
          const Value* found = from ? find_in(*from, member->name) : nullptr;
          return declare_in(cx, space, *member, found ? *found : resolve_name(cx, member->target));
        }
        case DeclarationKind::StaticAssert: return;
      }
    };
    in_scope(cx, space.scope, [&] { attempt(cx, declare_member); });
  }
}

void check_members(Context& cx, std::span<const Declaration* const> members, Namespace& space) {
  for (const Declaration* member : members) {
    const auto nested = nest(cx, member->span);
    const auto check_member = [&] {
      if (member->kind == DeclarationKind::StaticAssert) return check_assertion(cx, *member);
      const Value* found = member->name.empty() ? nullptr : find_name(cx, member->name);
      if (member->kind == DeclarationKind::Namespace) {
        if (Namespace* inner = found ? namespace_of(*found) : &space)
          check_members(cx, member->members, *inner);
      } else if (found && found->is<LazySymbol*>() && found->as<LazySymbol*>()->declaration == member &&
                 member->template_parameters.empty()) {
        instantiate(cx, *found->as<LazySymbol*>(), {}, member->span);
      }
    };
    in_scope(cx, space.scope, [&] { attempt(cx, check_member); });
  }
}

void declare_locally(Context& cx, const Declaration& declaration) {
  switch (declaration.kind) {
    case DeclarationKind::Struct:
    case DeclarationKind::Alias: {
      Value type = Poison{};
      attempt(cx, [&] { type = define(cx, declaration, {}); });
      return declare(cx, declaration.name, declaration.span, std::move(type));
    }
    case DeclarationKind::Enum:
      return define_enum(cx, declaration, [&](const Declaration& named, Value value) {
        declare(cx, named.name, named.span, std::move(value));
      });
    case DeclarationKind::UsingNamespace:
      return bind_name(cx, {}, &used_namespace(cx, declaration), Binding::Kind::Namespace);
    case DeclarationKind::UsingName:
      return declare(cx, declaration.name, declaration.span, resolve_name(cx, declaration.target));
    case DeclarationKind::StaticAssert: return check_assertion(cx, declaration);
    case DeclarationKind::Variable:
    case DeclarationKind::Function:  // The parser allows neither of these here.
    case DeclarationKind::Namespace: return;
  }
}

Value instantiate(Context& cx, LazySymbol& symbol, const std::vector<Value>& arguments, Span span) {
  const Declaration& declaration = *symbol.declaration;
  const auto nested = nest_call(cx, span);
  const Override names(cx.scope, symbol.scope);
  const Override start(cx.block_start, symbol.scope);
  const std::vector<Value> bound =
      bind_template_parameters(cx, declaration.template_parameters, arguments, declaration.name, span);
  const auto [entry, is_new] = symbol.instances.try_emplace(identity_of(bound));
  Value& instance = entry->second;
  if (is_new) {
    // The instance is kept, so it must not depend on the first place to use it, nor lose its errors there.
    const Override mode(cx.mode, {});
    const Override frame(cx.frame, nullptr);
    const Override group(cx.group, cx.grid);
    const Override failed(cx.failed, false);
    const Override size_used(cx.uses_unfixed_size, false);
    if (!bound.empty()) bind_name(cx, declaration.name, &symbol);
    cx.ir.collect([&] { attempt(cx, [&] { instance = define(cx, declaration, bound); }); });
    if (cx.failed) instance = Poison{};
  }
  if (instance.is<Poison>()) abandon(cx);
  if (instance.is<Nothing>()) fail(cx, span, "`{}` is defined in terms of itself", declaration.name);
  return instance;
}

Value define_constant(Context& cx, const Variable& variable) {
  if (!variable.initializer || variable.is_view || variable.is_shared)
    fail(cx, variable.span, "the constant `{}` needs `=` and a value", variable.name);
  const Expr& initializer = *variable.initializer;
  return evaluate_constant(cx, initializer.span, [&] {
    const Argument initial = operand_of(cx, initializer);
    return convert(cx, initial.value, declared_type(cx, variable, &initial), initial.span);
  });
}

}  // namespace safecuda::frontend
