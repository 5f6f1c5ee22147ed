// Dispatches on the kind of an expression, and elaborates names, members, indices, casts and calls.
#include "frontend/calls/facts.h"
#include "frontend/calls/overloads.h"
#include "frontend/expressions/operators.h"
#include "frontend/groups/hierarchy.h"
#include "frontend/groups/patterns.h"
#include "frontend/names/lookup.h"
#include "frontend/names/type_names.h"
#include "frontend/values/constants.h"
#include "frontend/values/conversions.h"
#include "frontend/values/places.h"
#include "frontend/values/storage.h"
#include "frontend/variables/closures.h"
#include "frontend/variables/latches.h"

namespace safecuda::frontend {
namespace {

// `member` is empty where the name stands alone.
Value read_builtin(Context& cx, const BuiltinVariable& variable, std::string_view name,
                   std::string_view member, Span span) {
  const size_t index = member.size() == 1 ? std::string_view("xyz").find(member) : std::string_view::npos;
  if (variable.has_axes && index == std::string_view::npos)
    fail(cx, Code::Name, span, "`{}` has the members `x`, `y` and `z`", name);
  if (!variable.has_axes && !member.empty()) fail(cx, Code::Name, span, "`{}` has no members", name);
  const auto axis = variable.has_axes ? static_cast<ir::Axis>(index) : ir::Axis::X;
  cx.ir.at(span);
  if (variable.source == OpKind::BlockIndex || variable.source == OpKind::GridDim)
    return number(cx, launch_value(cx, *variable.source, axis));
  if (axis != ir::Axis::X) {
    fail(cx, Code::Name, span, "blocks have one dimension, so there is no `{}.{}`", name, member,
         Fix{"split the thread's number: `int x = __threadId % 16, y = __threadId / 16;`"});
  }
  if (variable.source) return number(cx, launch_value(cx, *variable.source));
  cx.uses_unfixed_size |= !cx.block.is_fixed();
  return number(cx, cx.block.value);
}

Value evaluate_name(Context& cx, const Expr& expr) {
  const std::string_view name = expr.name.parts.back().text;
  Value value = resolve_name(cx, expr.name);
  if (value.is<Constant>()) return materialize(cx, value.as<Constant>(), name, expr.span);
  if (value.is<BuiltinVariable>()) return read_builtin(cx, value.as<BuiltinVariable>(), name, {}, expr.span);
  if (value.is<TypeName, Namespace*>()) fail(cx, expr.span, "`{}` is not a value", expr.span);
  // A member function that another calls by its bare name shares its object.
  auto* functions = value.get_if<Functions>();
  if (functions && !functions->overloads.empty() && functions->overloads[0]->owner && !functions->object) {
    const Value* self = find_name(cx, "this");
    const Address* address = self ? self->get_if<Address>() : nullptr;
    if (address && address->target->type() == functions->overloads[0]->owner)
      functions->object = address->target;
  }
  return value;
}

Value evaluate_sizeof(Context& cx, const Expr& expr) {
  const Type* type = expr.type ? full_type(cx, *expr.type) : type_of_operand(cx, *expr.operands[0]);
  if (!type->is_data())
    fail(cx, expr.span, "this has no constant size", Fix{"`extent(a, d)` gives an array's extent"});
  return number(cx,
                cx.ir.integer(ir::Type::U64, expr.kind == ExprKind::Sizeof ? type->bytes : type->alignment));
}

Value evaluate_index(Context& cx, const Expr& expr) {
  const Expr& index = *expr.operands[1];
  if (is_comma(index)) fail(cx, index.span, "an index is one number", Fix{"write `a[i][j]`"});
  Value array = evaluate(cx, *expr.operands[0]);
  if (array.is_struct()) {
    const Arguments operands = {{array, expr.operands[0]->span}, operand_of(cx, index)};
    if (std::optional<Value> result = call_operator(cx, "[]", operands, expr.span)) return *result;
  }
  if (array.is<RValue>() && array.type()->kind == TypeKind::Array)
    array = make_variable(cx, quote(cx, expr.operands[0]->span), array, true, expr.span);
  if (array.is<Latch>()) return index_latch(cx, array.as<Latch>(), index, expr.span);
  if (!array.is<Address>() && !array.is_array()) {
    fail(cx, expr.span, "`{}` is {}, which takes no index", expr.operands[0]->span, array,
         Fix{array.is_tile() ? "its elements are spread over the group: use `extract`, `where` or `from_tile`"
                             : ""});
  }
  return subscript(cx, array, index_of(cx, index), expr.span);
}

Value evaluate_member(Context& cx, const Expr& expr) {
  const Expr& operand = *expr.operands[0];
  const NamePart& name = expr.name.parts[0];
  if (operand.kind == ExprKind::Name && operand.name.is_plain()) {
    const std::string_view owner = operand.name.parts[0].text;
    const Value* named = find_name(cx, owner);
    if (named && named->is<BuiltinVariable>())
      return read_builtin(cx, named->as<BuiltinVariable>(), owner, name.text, expr.span);
    const auto of_group = name.text == "id" ? id_of_group : name.text == "count" ? count_of_groups : nullptr;
    const Value* group = of_group ? find_name(cx, owner, NameOf::Group) : nullptr;
    if (group && !(named && named->is_data() && named->type()->find_field(name.text)))
      return number(cx, of_group(cx, cut_of(cx, *group, owner, operand.span)));
  }
  const Value object = evaluate(cx, operand);
  if (const Field* field = object.is_data() ? object.type()->find_field(name.text) : nullptr)
    return member_of(cx, object, *field, expr.span);
  if (object.is_struct()) {
    if (const Value* found = find_in(*object.type()->members, name.text)) {
      const Value value = use_name(cx, *found, name, expr.span);
      if (value.is<Constant>()) return materialize(cx, value.as<Constant>(), name.text, expr.span);
      return with_object(value, settle(cx, object, operand.span));
    }
  }
  if (cx.program.tree.skipped_words.contains(name.text)) abandon(cx);
  fail(cx, Code::Name, expr.name.span, "{} has no member `{}`", object, name.text);
}

Value evaluate_list(Context& cx, const Expr& expr) {
  List list;
  for (const Expr* item : expr.operands) {
    list.items.push_back(rvalue(cx, *item));
    list.designators.push_back(item->kind == ExprKind::Designated ? item->text : "");
  }
  return list;
}

Value evaluate_call(Context& cx, const Expr& expr) {
  check_is_no_fact(cx, expr);
  const Value function = evaluate(cx, *expr.operands[0]);
  Arguments arguments;
  for (const Expr* operand : std::span(expr.operands).subspan(1))
    arguments.push_back(deferred(cx, operand->span, [&] { return evaluate(cx, *operand); }));
  return call_value(cx, function, std::move(arguments), expr.span);
}

Value evaluate_cast(Context& cx, const Expr& expr) {
  const Type* type = full_type(cx, *expr.type);
  if (type->kind == TypeKind::Void) {
    evaluate(cx, *expr.operands[0]);
    return {};
  }
  if (type->kind == TypeKind::Array) fail(cx, expr.span, "an array needs a name", Fix{"declare a variable"});
  Value value = evaluate(cx, *expr.operands[0]);
  if (expr.type->is_reference && value.is_place() && value.type() == type) {
    value.add_const(expr.type->is_const);
    return value;
  }
  value = load(cx, value, expr.operands[0]->span);
  if (type->kind == TypeKind::Struct && !value.is<List>() && value.type() != type)
    value = List{{value}, {""}};
  return convert(cx, value, type, expr.span, Conversion::Explicit);
}

}  // namespace

Value evaluate(Context& cx, const Expr& expr) {
  const auto nested = nest(cx, expr.span);
  cx.ir.at(expr.span);
  switch (expr.kind) {
    case ExprKind::Number: {
      const auto [value, is_untyped] = expr.number;
      return RValue{type_of(cx, value.type), {cx.ir.constant(value)}, false, is_untyped};
    }
    case ExprKind::String: return Text{expr.text};
    case ExprKind::Name: return evaluate_name(cx, expr);
    case ExprKind::Prefix: return evaluate_prefix(cx, expr);
    case ExprKind::Postfix: return evaluate_increment(cx, expr);
    case ExprKind::Binary: return evaluate_binary(cx, expr);
    case ExprKind::Assign: return evaluate_assignment(cx, expr);
    case ExprKind::Conditional: return evaluate_conditional(cx, expr);
    case ExprKind::Call: return evaluate_call(cx, expr);
    case ExprKind::Index: return evaluate_index(cx, expr);
    case ExprKind::Member: return evaluate_member(cx, expr);
    case ExprKind::Cast: return evaluate_cast(cx, expr);
    case ExprKind::List: return evaluate_list(cx, expr);
    case ExprKind::Designated: return evaluate(cx, *expr.operands[0]);
    case ExprKind::Sizeof:
    case ExprKind::Alignof: return evaluate_sizeof(cx, expr);
    case ExprKind::Rank:
    case ExprKind::Size: return query_group(cx, expr);
    case ExprKind::Lambda: return make_closure(cx, *expr.lambda);
  }
  return {};
}

}  // namespace safecuda::frontend
