// Declares a view of an array, at its level or a narrower one.
#include "frontend/groups/hierarchy.h"
#include "frontend/groups/needs.h"
#include "frontend/names/type_names.h"
#include "frontend/values/conversions.h"
#include "frontend/values/exact.h"
#include "frontend/values/places.h"
#include "frontend/variables/variables.h"

namespace safecuda::frontend {
namespace {

void check_view_level(Context& cx, View& view, const Variable& target, const Level& level, ViewOf declarer,
                      Span span) {
  const bool is_argument = declarer == ViewOf::Parameter;
  const bool is_writable = !target.type.is_const && !view.is_const;
  if (view.level.group && !level.group && !is_argument) infer_level(cx, level, span);
  if (cx.mode.is_unsafe()) return;
  if (may_be_wider(cx, level, view.level)) {
    return reject(cx, Code::Level, span, "`{}` belongs to {}, and `{}` cannot be wider, at {}", view.name,
                  view.level, target.name, level, Fix{"declare `{}` at {}", target.name, spell(view.level)});
  }
  if (is_writable && is_argument && view.is_bare) {
    if (may_be_wider(cx, view.level, level)) {
      Diagnostic error =
          worded(cx, Code::Level, span, "`{}` belongs to {}, and the writable parameter `{}` to {}",
                 view.name, view.level, target.name, level,
                 Fix{"pass each group its own part, as `&{}[i]`, or make the parameter `const`", view.name});
      if (!cx.frame->callee->syntax->body) return report(cx, std::move(error));
      view.unless_atomic = std::make_shared<Diagnostic>(std::move(error));
    }
  } else if (is_writable && !(is_argument ? check_lendable(cx, view, span)
                                          : check_writable(cx, view, span, WriteBy::View))) {
    return;
  }
  for (const View::Axis& axis : view.own_axes())
    require_uniform(cx, axis.offset, level, fmt::format("the index of `{}`", target.name), span);
}

// A parameter's extent is computed exactly, and guards the view.
OpId parameter_extent(Context& cx, View& view, const Expr& extent, std::string_view parameter, Span span) {
  if (cx.mode.is_contract()) return admitted_extent(cx, extent);
  const Tested tested = exactly_tested(cx, extent, ir::Type::I64);
  const std::string message =
      words(cx, "the extent `{}` of the parameter `{}` overflows or divides by zero", extent.span, parameter);
  const std::string fix = "test the sizes before the call, or bound them with `requires`";
  cx.ir.at(span);
  view.add_guard(cx.ir, check(cx, tested.is_exact, {.message = {message}, .fix = fix}));
  return tested.value;
}

void check_view_source(Context& cx, const Argument& source, const Variable& target, ViewOf declarer) {
  const Value& from = source.value;
  const Type* element = base_type(cx, target.type);
  const bool points_to_one = target.type.is_pointer && from.is<Address>();
  if (!from.is<View>() && !points_to_one) {
    fail(cx, source.span, "`{}` is {}, and `{}` needs an array", source.span, from, target.name,
         Fix{declarer == ViewOf::Parameter || target.is_view ? ""
                                                             : "a view is made with `<>` in place of `=`"});
  }
  const Value& pointee = points_to_one ? *from.as<Address>().target : from;
  if (element && element != pointee.type() && element != type_of(cx, from)) {
    fail(cx, source.span, "`{}` holds `{}`, and `{}` holds `{}`", source.span, pointee.type(), target.name,
         element);
  }
  if ((pointee.is_const() || pointee.is<RValue>()) && !target.type.is_const && element == pointee.type()) {
    fail(cx, source.span, "`{}` is const, and `{}` is writable", source.span, target.name,
         Fix{"declare `{}` const", target.name});
  }
  if (!points_to_one && !target.strides.empty())
    fail(cx, target.span, "a view has the strides of its source",
         Fix{"only a kernel's parameter takes `stride`"});
}

}  // namespace

Value make_view(Context& cx, const Argument& source, const Variable& target,
                const std::optional<Level>& level, ViewOf declarer) {
  const TypeSyntax& type = target.type;
  const Span span = source.span;
  check_view_source(cx, source, target, declarer);
  if (const auto* address = source.value.get_if<Address>()) {
    Value pointee = *address->target;
    pointee.add_const(type.is_const);
    return Address{std::make_shared<Value>(std::move(pointee))};
  }
  View view = address_of(cx, source.value, span).view();
  const size_t rank = type.is_pointer ? 1 : type.extents.empty() ? view.rank() : type.extents.size();
  if (rank > view.own_axes().size()) {
    fail(cx, span, "`{}` has {} dimensions, and `{}` has only {}", target.name, rank, view.name,
         view.own_axes().size(), Fix{"a view never reshapes: give the source these dimensions"});
  }
  if (level) check_view_level(cx, view, target, *level, declarer, span);

  const bool is_argument = declarer == ViewOf::Parameter;
  view.keep_last_axes(rank);
  if (type.is_pointer) view.make_pointer(0);
  if (!type.extents.empty() && type.extents[0]) view.settle(cx, span);
  for (size_t axis = 0; axis < type.extents.size(); axis++) {
    const Expr* extent = type.extents[axis];
    if (!extent) {
      view.make_pointer(axis);
      continue;
    }
    const OpId length =
        is_argument ? parameter_extent(cx, view, *extent, target.name, span) : index_of(cx, *extent);
    if (level && !is_argument)
      require_uniform(cx, length, *level, fmt::format("the extent of `{}`", target.name), extent->span);
    cx.ir.at(span);
    view.make_window(cx, axis, length, target.name, declarer);
  }
  if (level) view.level = *level;
  view.name = target.name;
  view.declared_at = is_argument ? span : Span{target.span.file, target.span.begin, span.end};
  view.is_const |= type.is_const;
  view.is_streaming |= target.is_streaming;
  view.is_bare = true;
  view.decays |= !type.is_reference;
  return view;
}

}  // namespace safecuda::frontend
