// Launches a kernel from a host function: one of the program's, or one that only has facts to test.
#include "frontend/calls/parameters.h"
#include "frontend/entry/kernels.h"
#include "frontend/groups/hierarchy.h"
#include "frontend/passes/passes.h"
#include "frontend/values/places.h"
#include "frontend/values/storage.h"
#include "frontend/variables/variables.h"

namespace safecuda::frontend {
namespace {

// The operands of a Launch for one array.
void send_array(Context& cx, const View& view, std::vector<OpId>& operands, Span span) {
  if (view.arrays().empty() || cx.ir[view.storage()].kind == OpKind::Local) {
    fail(cx, span, "`{}` is not on the device", view.name,
         Fix{"copy it into an array that the host function declares"});
  }
  const ir::Op& root = cx.ir[view.arrays()[0]];
  const ir::Operands strides = ir::array_parts(root).strides;
  OpId offset = cx.ir.at(span).i64(root.info<ir::ArrayInfo>().offset - scalar_fields(*view.type)[0].offset);
  const std::vector<OpId> coordinates = view.coordinates(cx.ir);
  for (size_t i = 0; i < coordinates.size(); i++)
    offset = cx.ir.plus(offset, cx.ir.binary(OpKind::Mul, coordinates[i], strides[i]));
  operands.insert(operands.end(), {view.storage(), offset});
  for (const View::Axis& axis : view.open_axes()) operands.push_back(axis.extent);
  for (const OpId stride : strides.subspan(view.indexed(), view.rank())) {
    if (view.is_member && view.type->kind == TypeKind::Struct) {
      const std::string message =
          fmt::format("the elements of `{}` are not a whole number of elements apart", view.name);
      require(cx, OpKind::Require, cx.ir.equals(cx.ir.binary(OpKind::Rem, stride, view.type->bytes), 0),
              {Code::Contract, {message}});
    }
    operands.push_back(cx.ir.binary(OpKind::Div, stride, view.type->bytes));
  }
}

// In the host function: the numbers that a value, or the lambda that it is, holds now.
void send_captures(Context& cx, const Value& handle, std::vector<OpId>& scalars, Span span) {
  const auto nested = nest(cx, span);
  const Value loaded = load(cx, handle, span);
  scalars.insert(scalars.end(), loaded.scalars().begin(), loaded.scalars().end());
  if (!handle.is<Closure>()) return;
  for (const Captured& captured : handle.as<Closure>().captures->entries)
    send_captures(cx, captured.value, scalars, span);
}

// Adds the parameters that one fact needs to a kernel's plan: its bounds, its array's extents and strides,
// and the array.
void plan_tested_fact(Context& cx, const StatedFact& stated) {
  std::vector<ir::Parameter>& parameters = cx.function.plan.parameters;
  const auto add_parameter = [&](const std::string& name, ir::Type type) {
    const int bytes = ir::size_of(type);
    parameters.push_back({name, stated.fact.span, std::string(name_of(type)), bytes, bytes, {{"", type}}});
    return ir::ParamRef{static_cast<int>(parameters.size()) - 1};
  };
  const auto add_numbers = [&](std::string_view what, size_t count) {
    std::vector<ir::Expression> numbers;
    for (size_t i = 0; i < count; i++) {
      const std::string name = fmt::format("{}_{}_{}", stated.array.name, what, parameters.size());
      numbers.push_back(
          {cx.ir.add(OpKind::Param, ir::Type::I64, {}, add_parameter(name, ir::Type::I64)), name});
    }
    return numbers;
  };
  ir::ArrayFact fact = stated.fact;
  fact.bounds = add_numbers("bound", fact.bounds.size());
  for (size_t i = 0; i < fact.bounds.size(); i++) fact.bounds[i].text = stated.fact.bounds[i].text;
  const std::vector<ir::Expression> extents = add_numbers("extent", stated.array.rank());
  const std::vector<ir::Expression> strides = add_numbers("stride", stated.array.rank());
  const ir::ParamRef reference = add_parameter(stated.array.name, stated.array.type->scalar);
  parameters.back().extents = extents;
  parameters.back().strides = strides;
  make_arrays(cx, cx.ir.add(OpKind::Buffer, ir::Type::Void, {}, reference), stated.array.name,
              stated.array.type, mapped(extents, &ir::Expression::value),
              mapped(strides, &ir::Expression::value));
  fact.parameter = reference.parameter;
  cx.function.plan.facts.push_back(std::move(fact));
}

// A kernel of one thread that does nothing, so that its launcher tests the facts. Gives its name.
std::string make_kernel_of_facts(Program& program, const Callee& callee, std::span<const StatedFact> facts) {
  const auto context = std::make_unique<Context>(program);
  Context& cx = *context;
  const std::string name = cx.function.name = unique_entry_name(program, "the facts of " + callee.name);
  cx.function.span = callee.syntax->span;
  cx.function.is_private = true;
  cx.function.plan.threads = 1;
  cx.block = cx.grid->size = fixed_count(cx, 1);
  cx.function.plan.grid = {{cx.ir.i64(1), "1"}};
  cx.function.setup = cx.ir.at(callee.syntax->span).collect([&] {
    for (const StatedFact& stated : facts) plan_tested_fact(cx, stated);
  });
  finish_function(cx);
  return name;
}

struct Sent {
  const Variable* parameter;
  View array;
  Span span;
};

// The launcher would refuse the two, unless one is empty. It also finds the overlaps that are less plain.
void check_apart(Context& cx, const Callee& kernel, const Sent& first, const Sent& second) {
  if (first.parameter->type.is_const && second.parameter->type.is_const) return;
  if (first.array.arrays()[0] != second.array.arrays()[0]) return;
  const std::vector<OpId> starts = first.array.coordinates(cx.ir.at(second.span));
  const auto are_alike = [&](OpId one, OpId other) { return are_spelled_alike(cx.function, one, other); };
  if (!std::ranges::equal(starts, second.array.coordinates(cx.ir), are_alike)) return;
  OpId is_empty = cx.ir.boolean(false);
  for (const Sent* sent : {&first, &second}) {
    for (const View::Axis& axis : sent->array.open_axes())
      is_empty = cx.ir.either(is_empty, cx.ir.binary(OpKind::Le, axis.extent, 0));
  }
  const Variable& written = *(first.parameter->type.is_const ? second : first).parameter;
  require(cx, OpKind::Require, is_empty,
          {Code::Contract,
           {words(cx, "`{}` is passed as both `{}` and `{}`, and `{}` writes `{}`", second.span,
                  first.parameter->name, second.parameter->name, kernel.name, written.name)},
           "give the result an array of its own, or give the kernel one parameter for both",
           {first.span, "it is also passed here"}});
}

}  // namespace

void test_facts(Context& cx, const Callee& callee, std::span<const StatedFact> facts, Span span) {
  if (cx.mode.is_muted()) return;
  std::vector<OpId> operands;
  OpId guard = cx.ir.boolean(true);
  for (const auto& [fact, array] : facts) {
    for (const ir::Expression& bound : fact.bounds) operands.push_back(bound.value);
    std::vector<OpId> sent;
    send_array(cx, array, sent, span);
    // Its extents and strides go once more, as the numbers that the kernel's declaration names.
    operands.insert(operands.end(), sent.end() - static_cast<ptrdiff_t>(2 * array.rank()), sent.end());
    operands.insert(operands.end(), sent.begin(), sent.end());
    guard = cx.ir.both(guard, array.guard());
  }
  const ir::LaunchInfo info{make_kernel_of_facts(cx.program, callee, facts)};
  cx.ir.at(span).branch(guard, [&] { cx.ir.add(OpKind::Launch, ir::Type::Void, std::move(operands), info); });
}

Value launch(Context& cx, const Callee& kernel, const Arguments& arguments, Span span) {
  if (cx.mode.is_muted()) return {};
  if (!kernel.syntax->body) fail(cx, Code::Name, span, "the kernel `{}` has no body", kernel.name);
  const std::optional<size_t> position = instantiate_entry_point(cx.program, kernel, &arguments);
  if (!position) abandon(cx);
  const ir::LaunchInfo info{cx.program.module.functions[*position].name};
  const Override threads(cx.block, fixed_count(cx, cx.program.module.functions[*position].plan.threads));
  const std::vector<Variable>& parameters = kernel.syntax->parameters;
  std::vector<OpId> operands;
  OpId guard = cx.ir.boolean(true);
  std::vector<Sent> arrays;
  in_scope(cx, kernel.scope, [&] {
    for (size_t i = 0; i < parameters.size(); i++) {
      if (parameters[i].type.extents.empty()) bind_name(cx, parameters[i].name, arguments[i].value);
    }
    for (size_t i = 0; i < parameters.size(); i++) {
      const auto& [value, place, code] = arguments[i];
      if (parameters[i].type.extents.empty()) {
        send_captures(cx, value, operands, place);
        continue;
      }
      Variable target = parameters[i];
      target.strides.clear();
      const Override proved(cx.mode.setting, Setting::Contract);
      const View array = make_view(cx, arguments[i], target, std::nullopt, ViewOf::Parameter).view();
      send_array(cx, array, operands, place);
      const Sent sent{&parameters[i], array, place};
      for (const Sent& earlier : arrays) check_apart(cx, kernel, earlier, sent);
      arrays.push_back(sent);
      guard = cx.ir.both(guard, array.guard());
      bind_name(cx, target.name, array);
    }
    state_requirements(cx, kernel, OpKind::Require, span);
  });
  cx.ir.at(span).branch(guard, [&] { cx.ir.add(OpKind::Launch, ir::Type::Void, std::move(operands), info); });
  return {};
}

}  // namespace safecuda::frontend
