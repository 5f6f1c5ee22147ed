#include "frontend/values/places.h"

#include "frontend/groups/hierarchy.h"
#include "frontend/groups/needs.h"
#include "frontend/syntax/lexer.h"
#include "frontend/values/storage.h"

namespace safecuda::frontend {
namespace {

// Of a table, at constant coordinates.
std::optional<ir::Scalar> constant_element(Context& cx, OpId array, std::span<const OpId> coordinates) {
  const auto known = ir::table_of(cx.function, array).empty() ? std::nullopt : known_scalars(cx, coordinates);
  if (!known) return std::nullopt;
  return table_element(cx.function, array, mapped(*known, &ir::Scalar::bits));
}

// For a write to `array` at `write`, in a group at `level`: a view, made before the statement at `invoke`.
std::optional<Repair> repair_level(const Sources& sources, Span write, std::string_view array,
                                   std::string_view level, Span invoke) {
  if (!invoke.file || invoke.file != write.file) return std::nullopt;
  if (!sources.text(write).starts_with(fmt::format("{}[", array)) ||
      !sources.text(invoke).starts_with("invoke") || !starts_statement(sources, invoke)) {
    return std::nullopt;
  }
  const std::string_view before = std::string_view(sources[invoke.file].text).substr(0, invoke.begin);
  const std::string_view indent = before.substr(before.rfind('\n') + 1);
  const bool starts_line = indent.find_first_not_of(" \t") == std::string_view::npos;
  const std::string view = fmt::format("my_{}", array);
  return Repair{fmt::format("lower `{}` to {}", array, level),
                {{{invoke.file, invoke.begin, invoke.begin},
                  fmt::format("{} auto {} <> {};{}", level, view, array,
                              starts_line ? fmt::format("\n{}", indent) : " ")},
                 {{write.file, write.begin, write.begin + static_cast<uint32_t>(array.size())}, view}}};
}

}  // namespace

Value settle(Context& cx, Value place, Span span) {
  if (auto* view = place.get_if<View>()) view->settle(cx, span);
  return place;
}

OpId access(Context& cx, OpKind kind, const View& element, std::vector<OpId> values, Span span,
            ir::AccessInfo info) {
  if (kind == OpKind::Load) check_plain_access(cx, element, span);
  const OpId array = element.arrays()[0];
  const std::vector<OpId> coordinates = element.coordinates(cx.ir.at(span));
  if (kind == OpKind::Load && cx.ir.integer_of(element.guard()) == 1) {
    if (const std::optional<ir::Scalar> known = constant_element(cx, array, coordinates))
      return cx.ir.constant(*known);
  }
  std::vector<OpId> operands = {array, element.guard()};
  operands.insert(operands.end(), coordinates.begin(), coordinates.end());
  operands.insert(operands.end(), values.begin(), values.end());
  info.view = element.declared_at;
  info.unsafe = cx.mode.is_unsafe();
  info.streaming = element.is_streaming;
  const ir::Type type = kind == OpKind::Store     ? ir::Type::Void
                        : kind == OpKind::Address ? ir::Type::U64
                                                  : element.type->scalar;
  return cx.ir.add(kind, type, std::move(operands), info);
}

bool atomic_applies_to(ir::AtomicKind kind, ir::Type type) {
  if (kind >= ir::AtomicKind::Exchange) return true;
  return ir::is_integer(type) || (kind <= ir::AtomicKind::Max && type >= ir::Type::F16);
}

void for_each_scalar(Context& cx, const Value& place, Span span,
                     const std::function<void(const Value&)>& visit) {
  const auto nested = nest(cx, span);
  if (place.type()->scalar_count == 0) return;
  if (place.is_array()) {
    const ir::Wide count = *cx.ir.integer_of(place.view().open_axes()[0].extent);
    for (ir::Wide i = 0; i < count; i++)
      for_each_scalar(cx, subscript(cx, place, cx.ir.i64(i), span), span, visit);
  } else if (place.type()->is_leaf()) {
    visit(place);
  } else {
    for (const Field& field : place.type()->fields)
      for_each_scalar(cx, member_of(cx, place, field, span), span, visit);
  }
}

Value load(Context& cx, const Value& place, Span span) {
  if (!place.is_place()) return place;
  RValue value{place.type()};
  check_copyable(cx, value.type, span);
  if (value.type->has_tile) use_tiles(cx, span);
  if (!value.type->has_tile) cx.largest_copy = std::max(cx.largest_copy, value.type->bytes);
  for_each_scalar(cx, settle(cx, place, span), span, [&](const Value& part) {
    value.scalars.push_back(part.is<View>()          ? access(cx, OpKind::Load, part.view(), {}, span)
                            : part.is<VariableRef>() ? cx.ir.at(span).get(part.as<VariableRef>().var)
                                                     : part.scalar());
  });
  return value;
}

void check_assignable(Context& cx, const Value& place, Span span) {
  if (std::string fix = fix_for_missing_index(place); !fix.empty())
    fail(cx, span, "`{}` is a whole row, which cannot be assigned", span, Fix{fix});
  if (place.is_array()) {
    fail(cx, span, "`{}` is an array or a pointer, which cannot be assigned", span,
         Fix{"assign its elements, or keep an index in a variable"});
  }
  if (place.is_const()) fail(cx, span, "`{}` is const, and cannot be assigned", span);
  if (!place.is_place()) fail(cx, span, "`{}` cannot be assigned", span);
  if (cx.mode.is_exact()) fail(cx, span, "an extent, the grid and `requires` assign nothing");
  if (place.is<View>()) check_writable(cx, place.view(), span);
}

void store(Context& cx, const Value& place, const Value& value, Span span) {
  if (place.type()->has_tile) use_tiles(cx, span);
  size_t next = 0;
  for_each_scalar(cx, settle(cx, place, span), span, [&](const Value& part) {
    const OpId scalar = value.scalars()[next++];
    if (const auto* variable = part.get_if<VariableRef>()) {
      const std::string& name = cx.ir[variable->var].info<ir::Named>().name;
      if (variable->level)
        require_uniform(cx, scalar, *variable->level, fmt::format("`{}`", name), span, variable->var);
      cx.ir.at(span).set(variable->var, scalar);
    } else {
      access(cx, OpKind::Store, part.view(), {scalar}, span);
    }
  });
}

std::vector<OpId> load_scalars(Context& cx, const Value& place, Span span) {
  std::vector<OpId> scalars;
  for_each_scalar(cx, place, span,
                  [&](const Value& element) { scalars.push_back(load(cx, element, span).scalar()); });
  return scalars;
}

Value rvalue(Context& cx, const Expr& expr) { return load(cx, evaluate(cx, expr), expr.span); }

Argument operand_of(Context& cx, const Expr& expr) { return {rvalue(cx, expr), expr.span}; }

Value member_of(Context& cx, const Value& object, const Field& field, Span span) {
  if (cx.program.listener) cx.program.listener->meet_field(span, field);
  if (object.is<View>()) {
    View part = object.view();
    spend(cx, span, std::ssize(part.arrays()) / 64);
    part.take_member(cx.ir, field);
    return part;
  }
  if (const auto* record = object.get_if<Record>()) {
    Value part = record->fields[&field - record->type->fields.data()];
    part.add_const(record->is_const);
    return part;
  }
  const Value part = field_of(object.as<RValue>(), field);
  return field.type->kind == TypeKind::Array ? make_variable(cx, std::string(field.name), part, true, span)
                                             : part;
}

std::string fix_for_missing_index(const Value& value) {
  const size_t rank = value.is_array() ? value.view().own_axes().size() : 0;
  if (rank == 0 || rank == value.view().rank()) return {};
  std::string indices;
  for (size_t i = 0; i < rank; i++) indices += fmt::format("[{}]", static_cast<char>('i' + i));
  return fmt::format("`{0}` has {1} dimensions, and each takes its own index: write `{0}{2}`",
                     value.view().name, rank, indices);
}

Value subscript(Context& cx, const Value& array, OpId index, Span span) {
  if (const auto* address = array.get_if<Address>()) {
    if (cx.ir.integer_of(index) != 0)
      fail(cx, span, "this points to one variable, so its only index is 0", Fix{"pass an array"});
    return *address->target;
  }
  View view = array.view();
  view.index(cx.ir.at(span), index);
  return view;
}

Value address_of(Context& cx, Value place, Span span) {
  if (place.is<Counter>() || place.is_array()) return place;
  if (!place.is_data()) fail(cx, span, "{} has no address", place);
  if (!place.is<View>()) return Address{std::make_shared<Value>(std::move(place))};
  place.get_if<View>()->take_address(cx, span);
  return place;
}

void check_plain_access(Context& cx, const View& view, Span span) {
  if (!view.unless_atomic) return;
  Diagnostic error = *view.unless_atomic;
  error.notes.push_back({span, "it is used here, and not by an atomic"});
  // It is the fault of the call that passed the array.
  Frame* caller = cx.frame;
  const auto holds_it = [&](const Frame& frame) {
    return frame.call.file == error.span.file && frame.call.begin <= error.span.begin &&
           error.span.end <= frame.call.end;
  };
  for (Frame* frame = cx.frame; frame; frame = frame->caller)
    caller = holds_it(*frame) ? frame->caller : caller;
  const Override at_call(cx.frame, caller);
  report(cx, std::move(error));
}

bool check_writable(Context& cx, const View& view, Span span, WriteBy use) {
  const bool is_access = use == WriteBy::Access;
  if ((cx.mode.is_unsafe() && is_access) || cx.mode.is_per_element()) return true;
  if (is_access) check_plain_access(cx, view, span);
  if (!view.level.group) infer_level(cx, view.level, span);
  if (view.level.group && cx.frame && view.level.depth < cx.frame->depth)
    infer(cx, {.writes_from = view.level.depth});
  if (cx.mode.is_unsafe() || !may_be_wider(cx, view.level, current_level(cx))) return true;
  const std::string narrow = spell(cx.group->unit, cx.group->size.least);
  const Fix fix = is_access ? Fix{"lower it in the wider scope first (`{} auto {} <> {};`), or use an atomic",
                                  narrow, view.name == "mine" ? "part" : "mine", view.name}
                            : Fix{"lower it before the `invoke`, or make the view `const`"};
  Diagnostic error = worded(cx, Code::Level, span, "`{}` belongs to {}, so {} cannot {} it", view.name,
                            view.level, *cx.group, is_access ? "write" : "make a writable view of", fix);
  if (is_access && view.declared_at.file)
    error.remarks.push_back(fmt::format("or declare the view `{}` at `{}`", view.name, narrow));
  if (view.declared_at.file) error.notes.push_back({view.declared_at, "it gets its level here"});
  const StaticGroup* outermost = cx.group;
  while (outermost->parent && may_be_wider(cx, view.level, level_of(cx, *outermost->parent)))
    outermost = outermost->parent;
  if (is_access)
    error.repair = repair_level(cx.program.sources, span, view.name, narrow, cx.entered_at[outermost]);
  report(cx, std::move(error));
  return false;
}

bool check_lendable(Context& cx, const View& view, Span span) {
  const Override caller_group(cx.group, cx.frame->lender);
  const Override caller(cx.frame, cx.frame->caller);
  return check_writable(cx, view, span, WriteBy::View);
}

}  // namespace safecuda::frontend
