#include "frontend/values/storage.h"

#include <ranges>

#include "frontend/groups/hierarchy.h"
#include "frontend/groups/needs.h"
#include "frontend/values/places.h"

namespace safecuda::frontend {
namespace {

// The dimensions of an Array, as its members add their own.
struct Dimensions {
  std::vector<OpId> extents;
  std::vector<OpId> strides;
};

void add_arrays(ir::Builder& ir, OpId storage, const std::string& name, const Type& type, int64_t offset,
                Dimensions shape, std::vector<OpId>& arrays) {
  if (type.leaf_count == 0) return;
  if (type.is_number()) {
    std::vector<OpId> operands = {storage};
    operands.insert(operands.end(), shape.extents.begin(), shape.extents.end());
    operands.insert(operands.end(), shape.strides.begin(), shape.strides.end());
    const int rank = static_cast<int>(shape.extents.size());
    arrays.push_back(ir.add(OpKind::Array, ir::Type::Void, std::move(operands),
                            ir::ArrayInfo{name, type.scalar, rank, offset}));
  }
  for (const Field& field : type.fields) {
    add_arrays(ir, storage, fmt::format("{}.{}", name, field.name), *field.type, offset + field.offset, shape,
               arrays);
  }
  if (type.kind == TypeKind::Array) {
    shape.extents.push_back(ir.i64(type.count));
    shape.strides.push_back(ir.i64(type.element->bytes));
    add_arrays(ir, storage, name, *type.element, offset, std::move(shape), arrays);
  }
}

// An array of constants stands at the start of the body, where all can see it.
Value make_table(Context& cx, const std::string& name, const Type* type,
                 std::span<const ir::Scalar> constants, Span span) {
  ir::StorageInfo info{name};
  info.table.resize(type->bytes);
  size_t next = 0;
  for (const ir::Field& field : scalar_fields(*type))
    ir::store_scalar(constants[next++], &info.table[field.offset]);
  Value table;
  cx.ir.within(cx.table_code, [&] { table = make_storage(cx, OpKind::Local, std::move(info), type, span); });
  return table;
}

}  // namespace

View make_arrays(Context& cx, OpId storage, const std::string& name, const Type* element,
                 const std::vector<OpId>& extents, std::vector<OpId> strides) {
  check_holds_no_tile(cx, element, cx.ir.span());
  spend(cx, cx.ir.span(), element->leaf_count * (element->depth + 1));
  const OpId bytes = cx.ir.i64(element->bytes);
  if (strides.empty()) {
    strides.assign(std::max<size_t>(extents.size(), 1), bytes);
    for (size_t i = extents.size(); i-- > 1;)
      strides[i - 1] = cx.ir.binary(OpKind::Mul, extents[i], strides[i]);
  } else {
    for (OpId& stride : strides) stride = cx.ir.binary(OpKind::Mul, stride, bytes);
  }
  std::vector<OpId> arrays;
  add_arrays(cx.ir, storage, name, *element, 0,
             {extents.empty() ? std::vector{cx.ir.i64(1)} : extents, strides}, arrays);
  View view(cx.ir, element, name, storage, std::move(arrays), extents);
  view.level = cx.ir[storage].kind == OpKind::Local ? thread_level(cx) : current_level(cx);
  return view;
}

View make_contents(Context& cx, OpId storage, const std::string& name, const Type* type) {
  std::vector<OpId> extents;
  for (; type->kind == TypeKind::Array; type = type->element) extents.push_back(cx.ir.i64(type->count));
  return make_arrays(cx, storage, name, type, extents);
}

View make_storage(Context& cx, OpKind kind, ir::StorageInfo info, const Type* type, Span span) {
  const std::string name = info.name;
  info.bytes = type->bytes;
  if (kind == OpKind::Local && info.table.empty() && type->bytes > kMaxLocalBytes) {
    exceed(cx, span, "`{}` takes {} bytes, and a thread's own arrays take at most {}", name, type->bytes,
           kMaxLocalBytes);
  }
  return make_contents(cx, cx.ir.at(span).add(kind, ir::Type::Void, {}, std::move(info)), name, type);
}

void store_nonzero(Context& cx, const View& array, const std::vector<OpId>& scalars, Span span) {
  size_t next = 0;
  for_each_scalar(cx, array, span, [&](const Value& element) {
    const OpId scalar = scalars[next++];
    if (scalar != cx.ir.zero(element.type()->scalar))
      access(cx, OpKind::Store, element.view(), {scalar}, span);
  });
}

Value make_variable(Context& cx, const std::string& name, const Value& initial, bool is_const, Span span,
                    const std::optional<Level>& level) {
  const auto nested = nest(cx, span);
  const Type* type = initial.type();
  if (type->has_tile) use_tiles(cx, span);
  if (type->kind == TypeKind::Array) {
    const auto constants = is_const ? known_scalars(cx, initial.scalars()) : std::nullopt;
    Value array = constants ? make_table(cx, name, type, *constants, span)
                            : make_storage(cx, OpKind::Local, {name}, type, span);
    if (!constants) store_nonzero(cx, array.view(), initial.scalars(), span);
    array.add_const(is_const);
    return array;
  }
  if (is_const && !type->has_array) return RValue{type, initial.scalars(), true};
  if (type->is_leaf()) return VariableRef{type, cx.ir.at(span).variable(name, initial.scalar()), level};
  Record record{type, {}, is_const};
  for (const Field& field : type->fields) {
    const RValue part = field_of(initial.as<RValue>(), field);
    record.fields.push_back(
        make_variable(cx, fmt::format("{}.{}", name, field.name), part, is_const, span, level));
  }
  return record;
}

RValue field_of(const RValue& whole, const Field& field) {
  const auto first = whole.scalars.begin() + field.first_scalar;
  return {field.type, {first, first + field.type->scalar_count}, whole.is_const};
}

void check_holds_no_tile(Context& cx, const Type* type, Span span) {
  if (!type->has_tile) return;
  fail(cx, span,
       "a tile lives in its group's registers, so `{}` cannot be in an array, in memory "
       "or among a kernel's parameters",
       type, Fix{"`load` and `store` move a tile from and to an array of its elements"});
}

const Type* array_type(Context& cx, const Type* element, int64_t count, Span span) {
  if (!element->is_data()) fail(cx, span, "there are no arrays of `{}`", element);
  check_holds_no_tile(cx, element, span);
  if (count == 0) fail(cx, span, "an array's size must be at least 1");
  if (count > kMaxTypeBytes / element->bytes || element->depth >= kMaxNesting)
    exceed(cx, span, "this array takes over {} bytes, or is nested too deep", kMaxTypeBytes);
  return cx.program.types.array(element, count);
}

const Type* array_type_of(Context& cx, const View& view, Span span) {
  const Type* type = view.type;
  for (const View::Axis& axis : std::views::reverse(view.open_axes())) {
    const ir::Wide extent = axis.own_extent() ? cx.ir.integer_of(axis.extent).value_or(0) : 0;
    if (extent <= 0) return cx.program.types.of(Handle::View);
    type = array_type(cx, type, static_cast<int64_t>(extent), span);
  }
  return type;
}

}  // namespace safecuda::frontend
