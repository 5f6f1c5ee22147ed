#include "frontend/calls/parameters.h"

#include <algorithm>

#include "frontend/calls/facts.h"
#include "frontend/groups/hierarchy.h"
#include "frontend/names/type_names.h"
#include "frontend/tiles/elements.h"
#include "frontend/values/exact.h"
#include "frontend/values/places.h"
#include "frontend/values/storage.h"
#include "frontend/variables/closures.h"
#include "frontend/variables/latches.h"
#include "frontend/variables/memory.h"
#include "frontend/variables/variables.h"

namespace safecuda::frontend {
namespace {

// A scalar that an array parameter's extent mentions is as uniform as that array.
std::optional<Level> parameter_level(Context& cx, const FunctionSyntax& function, const Variable& parameter) {
  std::optional<Level> level = stated_level(cx, parameter.type);
  if (parameter.type.is_array_or_pointer()) {
    // `T (&a)[n]` is another name for its argument, as any reference is.
    return level || parameter.type.is_reference ? level : current_level(cx);
  }
  spend(cx, parameter.span, static_cast<int64_t>(function.parameters.size() / 8));
  for (const Variable& array : function.parameters) {
    const auto uses_it = [&](const Expr* extent) { return extent && mentions(*extent, parameter.name); };
    if (std::ranges::none_of(array.type.extents, uses_it)) continue;
    const std::optional<Level> own = parameter_level(cx, function, array);
    if (own && (!level || may_be_wider(cx, *own, *level))) level = own;
  }
  return level;
}

Value lent_to_thread(Context& cx, Value element, Span span) {
  if (!element.is<View>() || element.is_array() || element.is_const()) return element;
  check_lendable(cx, element.view(), span);
  element.get_if<View>()->level = thread_level(cx);
  return element;
}

// An element that is passed to a writable reference becomes the thread's, as `&a[i]` would.
Value bind_reference_parameter(Context& cx, const Variable& parameter, const Argument& argument,
                               const std::optional<Level>& level) {
  Value value = bind_reference(cx, parameter, argument);
  if (level) require_uniform_value(cx, load(cx, value, argument.span), level, parameter.name, argument.span);
  return parameter.type.is_const ? value : lent_to_thread(cx, std::move(value), argument.span);
}

// What tells the level's groups apart, in the whole grid.
std::vector<OpId> keys_of(Context& cx, const Level& level) {
  if (level.unit == Unit::Grid) return {};
  if (level.unit == Unit::Block) return {level.key};
  const OpId block = own_id(cx.ir, Unit::Block);
  return {block, level.most == 1 ? own_id(cx.ir, Unit::Thread) : level.key};
}

// A parameter that is narrower than the function's group is a separate array for each of its owners.
Value unknown_array(Context& cx, const Variable& parameter, size_t position, const Level& level) {
  const std::string name(parameter.name);
  if (!parameter.strides.empty())
    fail(cx, parameter.span, "a parameter has the strides of its argument",
         Fix{"only a kernel's parameter takes `stride`"});
  cx.ir.at(parameter.span);
  const std::vector<OpId> owner =
      may_be_wider(cx, current_level(cx), level) ? keys_of(cx, level) : std::vector<OpId>{};
  OpId anything;
  cx.ir.within(cx.function.setup, [&] {
    anything = cx.ir.add(OpKind::Unknown, ir::Type::I64, {}, ir::Named{fmt::format("the size of {}", name)});
    admit(cx, cx.ir.binary(OpKind::Le, cx.ir.i64(0), anything));
  });
  const bool is_writable = !parameter.type.is_const;
  cx.function.plan.parameters[position] = {
      .name = name, .span = parameter.span, .extents = {{anything, "?"}}, .writable = is_writable};

  std::vector<OpId> extents(owner.size(), cx.ir.i64(ir::kMaxBlocks));
  std::vector<OpId> declared;
  for (const Expr* extent :
       parameter.type.is_pointer ? std::vector<const Expr*>(1) : parameter.type.extents) {
    declared.push_back(extent ? admitted_extent(cx, *extent) : OpId{});
    extents.push_back(extent ? declared.back() : anything);
    if (!extent) continue;
    require(cx, OpKind::Admit, cx.ir.at(extent->span).binary(OpKind::Le, cx.ir.i64(0), extents.back()),
            {Code::Contract, {words(cx, "`{}` is not negative", extent->span)}});
  }
  View array = make_buffer(cx, parameter, position, extents, std::vector(extents.size(), anything));
  array.level = level;
  array.keep_part_of(cx.ir, owner, declared);
  return array;
}

Value bind_parameter(Context& cx, const FunctionSyntax& function, size_t position,
                     const Arguments* arguments) {
  const Variable& parameter = function.parameters[position];
  const TypeSyntax& syntax = parameter.type;
  const std::string name(parameter.name);
  if (parameter.is_shared || parameter.is_static || parameter.is_constexpr) {
    fail(cx, parameter.span, "a parameter is not `SHARED`, `static` or `constexpr`",
         Fix{"an array parameter takes shared and global arrays alike"});
  }
  if (is_latch(cx, syntax)) return bind_latch(cx, parameter, arguments ? &(*arguments)[position] : nullptr);
  const std::optional<Level> level = parameter_level(cx, function, parameter);
  if (syntax.is_array_or_pointer()) {
    return arguments ? make_view(cx, (*arguments)[position], parameter, level, ViewOf::Parameter)
                     : unknown_array(cx, parameter, position, level.value_or(thread_level(cx)));
  }
  if (!arguments) {
    const Type* type = full_type(cx, syntax);
    if (type == cx.program.types.of(Handle::Counter) || type->is_pipeline()) throw SizeMakesTemplate{};
    if (!type->is_data()) fail(cx, parameter.span, "a parameter cannot have the type `{}`", type);
    const Value anything = unknown(cx, type, name, level.value_or(thread_level(cx)), parameter.span);
    return make_variable(cx, name, anything, syntax.is_const, parameter.span, level);
  }
  const Argument& argument = (*arguments)[position];
  if (syntax.is_reference) return bind_reference_parameter(cx, parameter, argument, level);
  if (argument.value.is<Nothing, List>())
    fail(cx, argument.span, "the type of `{}` cannot be deduced from {}", name, argument.value);
  if (!argument.value.is<RValue>()) return copy_handle(cx, argument.value, argument.span);
  require_uniform_value(cx, argument.value, level, name, argument.span);
  return make_variable(cx, name, argument.value, syntax.is_const || cx.mode.is_exact(), parameter.span,
                       level);
}

// Only a Require can go wrong in the way that `doubt` names.
ir::RequireInfo wording_of_requirement(Context& cx, const Callee& callee, const Expr& part, OpKind kind,
                                       std::string_view doubt, std::string fix) {
  const std::string stated = words(cx, "`{}` requires `{}`", callee.name, part.span);
  if (kind == OpKind::Admit) return {Code::Contract, {stated}};
  return {Code::Contract,
          {fmt::format("{}, which {} here", stated, doubt)},
          std::move(fix),
          {part.span, "the requirement"}};
}

void state_requirement(Context& cx, const Callee& callee, const Expr& part, OpKind kind, Span call) {
  const bool launcher_tests_it = kind == OpKind::Admit ? cx.function.kind != ir::FunctionKind::Definition
                                                       : callee.syntax->role == FunctionRole::Kernel;
  const auto [holds, is_exact] = launcher_tests_it
                                     ? Tested{exactly(cx, part, ir::Type::Bool).first, cx.ir.boolean(true)}
                                     : exactly_tested(cx, part, ir::Type::Bool);
  require_exactness(cx, callee, part, kind, call, is_exact);
  require(cx, kind, holds,
          wording_of_requirement(cx, callee, part, kind, "may not hold",
                                 "test it before the call, or state it in the caller's `requires`"));
}

}  // namespace

void bind_parameters(Context& cx, const Callee& callee, const Arguments* arguments) {
  const FunctionSyntax& function = *callee.syntax;
  if (callee.object && !function.is_static) {
    Value object = *callee.object;
    if (object.is<RValue>())
      object = make_variable(cx, "this", object, object.is_const() || function.is_const || cx.mode.is_exact(),
                             function.span);
    object.add_const(function.is_const);
    object = lent_to_thread(cx, std::move(object), function.span);
    bind_name(cx, "this", Address{std::make_shared<Value>(object)});
    for (const Field& field : object.type()->fields)
      bind_name(cx, field.name, member_of(cx, object, field, function.span), Binding::Kind::Field);
    cx.block_start = cx.scope;
  }
  // An extent may name a scalar that comes after its array.
  for (const bool arrays : {false, true}) {
    for (size_t i = 0; i < function.parameters.size(); i++) {
      const Variable& parameter = function.parameters[i];
      if (parameter.type.is_array_or_pointer() == arrays)
        declare(cx, parameter.name, parameter.span, bind_parameter(cx, function, i, arguments));
    }
  }
}

void with_names_of(Context& cx, const FunctionSyntax& declaration, const Callee& callee,
                   const std::function<void()>& action) {
  if (&declaration == callee.syntax) return action();
  std::vector<const Value*> values;
  for (const Variable& parameter : callee.syntax->parameters)
    values.push_back(parameter.name.empty() ? nullptr : find_name(cx, parameter.name));
  in_braces(cx, [&] {
    for (size_t i = 0; i < values.size(); i++) {
      if (values[i]) bind_name(cx, declaration.parameters[i].name, *values[i]);
    }
    action();
  });
}

void for_each_requirement(Context& cx, const Callee& callee,
                          const std::function<void(const FunctionSyntax&, const Expr&)>& visit) {
  for (const FunctionSyntax* declaration : callee.declarations()) {
    if (declaration->requirements.empty()) continue;
    with_names_of(cx, *declaration, callee, [&] {
      for (const Expr* requirement : declaration->requirements) {
        for (const Expr* part : chain_of(*requirement, Operator::LogicalAnd)) visit(*declaration, *part);
      }
    });
  }
}

void state_requirements(Context& cx, const Callee& callee, OpKind kind, Span call) {
  for_each_requirement(cx, callee, [&](const FunctionSyntax& declaration, const Expr& part) {
    if (!is_fact(cx, declaration, part)) state_requirement(cx, callee, part, kind, call);
  });
}

void require_exactness(Context& cx, const Callee& callee, const Expr& part, OpKind kind, Span call,
                       OpId is_exact) {
  cx.ir.at(kind == OpKind::Require ? call : part.span);
  require(cx, kind, is_exact,
          wording_of_requirement(cx, callee, part, kind, "may overflow or divide by zero",
                                 "bound its operands before the call, or in the caller's `requires`"));
}

RValue unknown(Context& cx, const Type* type, const std::string& name, const Level& level, Span span) {
  const std::vector<OpId> keys = keys_of(cx, level);
  check_copyable(cx, type, span);
  RValue value{type};
  for_each_leaf(*type, [&](const ir::Field& field, const ir::Shape& shape) {
    const ir::Named named{field.name.empty() ? name : name + "." + field.name};
    // The checker follows no element through a region that holds an Unknown, so they may all differ.
    const auto element = [&](const Arguments&) {
      return number(cx, cx.ir.add(OpKind::Unknown, field.type, {}, named));
    };
    value.scalars.push_back(shape.empty() ? cx.ir.at(span).add(OpKind::Unknown, field.type, keys, named)
                                          : by_element(cx, {}, element, span, shape).scalar());
  });
  return value;
}

void admit(Context& cx, OpId condition) {
  require(cx, OpKind::Admit, condition, {Code::Resource, {"the annotation admits no group"}});
}

}  // namespace safecuda::frontend
