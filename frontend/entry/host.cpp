// Launches a kernel from a host function.
#include "frontend/calls/parameters.h"
#include "frontend/entry/kernels.h"
#include "frontend/groups/hierarchy.h"
#include "frontend/values/places.h"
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

}  // namespace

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
      guard = cx.ir.both(guard, array.guard());
      bind_name(cx, target.name, array);
    }
    state_requirements(cx, kernel, OpKind::Require, span);
  });
  cx.ir.at(span).branch(guard, [&] { cx.ir.add(OpKind::Launch, ir::Type::Void, std::move(operands), info); });
  return {};
}

}  // namespace safecuda::frontend
