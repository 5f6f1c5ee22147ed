// Loads, gathers and stores of arrays of structs. Each member is an array of its own, and so an access of its
// own.
#include "frontend/tiles/values.h"
#include "frontend/values/conversions.h"
#include "frontend/values/places.h"
#include "frontend/values/storage.h"

namespace safecuda::frontend {
namespace {

Value access_members(const Builtin& access, Context& cx, const BuiltinCall& call) {
  const Argument& array = call.arguments[0];
  if (!array.value.is_array() || array.value.type()->kind != TypeKind::Struct) return access.run(cx, call);
  const Type* element = array.value.type();
  tile_type(cx, element, {1}, array.span);
  if (element->has_array) {
    fail(cx, array.span, "`{}` takes no array of `{}`, which holds an array", call.name, element,
         Fix{"give the array another dimension in place of the member"});
  }
  Arguments whole = call.arguments;
  whole[0].value = settle(cx, array.value, array.span);
  // After the indices comes what is stored, or the fill.
  const size_t given = 1 + array.value.view().rank();
  if (given < whole.size()) {
    Argument& value = whole[given];
    const Type* wanted =
        value.value.is_tile() ? tile_type(cx, element, value.value.type()->shape, value.span) : element;
    value.value = convert(cx, value.value, wanted, value.span);
  }
  std::vector<OpId> members;
  for (size_t i = 0; i < element->fields.size(); i++) {
    if (element->fields[i].type->scalar_count == 0) continue;
    Arguments parts = whole;
    View member = whole[0].value.view();
    member.take_member(cx.ir, element->fields[i]);
    if (member.type->is_number()) member.type = type_of(cx, member.type->scalar);
    parts[0].value = member;
    if (given < whole.size()) {
      const RValue& value = whole[given].value.as<RValue>();
      RValue part = field_of(value, value.type->fields[i]);
      parts[given].value = part.type->is_leaf() ? tile_value(cx, part.scalars.front()) : part;
    }
    const Value read = access_members(access, cx, {call.name, call.template_arguments, parts, call.span});
    members.insert(members.end(), read.scalars().begin(), read.scalars().end());
  }
  return members.empty() ? Value{} : tile_of(cx, element, std::move(members), call.span);
}

}  // namespace

Builtin for_each_member(Builtin access) {
  const size_t least = access.least;
  const size_t most = access.most;
  return {least, most, std::bind_front(access_members, std::move(access))};
}

}  // namespace safecuda::frontend
