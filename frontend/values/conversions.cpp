#include "frontend/values/conversions.h"

#include <cmath>

#include "frontend/values/arithmetic.h"
#include "frontend/values/places.h"
#include "ir/evaluate/primitive.h"

namespace safecuda::frontend {
namespace {

// Takes the items of a list in order, for the members of a type.
class ListReader {
 public:
  ListReader(Context& cx, const List& list, std::vector<OpId>& scalars, Span span)
      : cx_(cx), list_(list), scalars_(scalars), span_(span) {}

  bool is_done() const { return next_ == list_.items.size(); }
  std::string_view designator() const { return list_.designators[next_]; }

  void read(const Type* type) {
    const auto nested = nest(cx_, span_);
    if (has_positional() && (type->is_leaf() || (item().is<RValue>() && item().type() == type)))
      return read_member(type);
    if (type->is_number()) return scalars_.push_back(cx_.ir.zero(type->scalar));
    if (type->is_leaf()) return append(zero(cx_, type, span_));
    if (type->kind == TypeKind::Tile && (is_done() || item().type() == type->element)) {
      const Value each = is_done() ? convert(cx_, List{}, type->element, span_) : list_.items[next_++];
      return append(convert_to_tile(cx_, each, type, span_));
    }
    for (int64_t i = 0; i < type->count; i++)
      has_positional() ? read_member(type->element) : add_default(type->element);
    const auto first = std::ssize(scalars_);
    for (const Field& field : type->fields) {
      if (has_positional() || (!is_done() && designator() == field.name)) {
        read_member(field.type);
      } else if (field.initializer) {
        in_scope(cx_, type->members->scope,
                 [&] { initialize(field, {type, {scalars_.begin() + first, scalars_.end()}, true}); });
      } else {
        add_default(field.type);
      }
    }
  }

  // From the next item, or from several where its braces are left out.
  void read_member(const Type* type) {
    if (!type->is_leaf() && !item().is<List>() && item().type() != type && designator().empty()) {
      const size_t first = next_;
      read(type);
      if (next_ > first) return;
    }
    append(convert(cx_, list_.items[next_++], type, span_));
  }

 private:
  const Value& item() const { return list_.items[next_]; }
  bool has_positional() const { return !is_done() && designator().empty(); }
  void append(const Value& value) {
    scalars_.insert(scalars_.end(), value.scalars().begin(), value.scalars().end());
  }
  void add_default(const Type* type) { ListReader(cx_, {}, scalars_, span_).read(type); }

  // A field's initializer sees the fields before it.
  void initialize(const Field& field, const RValue& so_far) {
    for (const Field* earlier = so_far.type->fields.data(); earlier != &field; earlier++) {
      if (earlier->type->kind != TypeKind::Array)
        bind_name(cx_, earlier->name, member_of(cx_, so_far, *earlier, span_));
    }
    append(convert(cx_, rvalue(cx_, *field.initializer), field.type, field.initializer->span));
  }

  Context& cx_;
  const List& list_;
  std::vector<OpId>& scalars_;
  Span span_;
  size_t next_ = 0;
};

Value build(Context& cx, const List& list, const Type* type, Span span) {
  check_copyable(cx, type, span);
  RValue built{type};
  ListReader reader(cx, list, built.scalars, span);
  reader.read(type);
  if (reader.is_done()) return built;
  if (reader.designator().empty()) fail(cx, span, "there are too many values here for `{}`", type);
  fail(cx, span, "`{}` has no field `{}` at this point of its order", type, reader.designator());
}

void check_literal_range(Context& cx, const Value& untyped, const Type* type, Span span) {
  const std::optional<ir::Scalar> meant = cx.ir.constant_of(untyped.scalar());
  if (!meant || !ir::is_float(type->scalar)) return;
  const double exact = ir::float_value(*meant);
  const double rounded = ir::float_value(ir::float_scalar(type->scalar, exact));
  if (exact == 0 || !std::isfinite(exact) || (rounded != 0 && !std::isinf(rounded))) return;
  warn(cx, Code::Overflow, span, "{} becomes {} as a `{}`", exact, rounded == 0 ? "zero" : "infinity", type,
       Fix{"the suffix `L` keeps a literal a `double`"});
}

}  // namespace

Value convert(Context& cx, const Value& value, const Type* type, Span span, Conversion how) {
  const bool is_explicit = how == Conversion::Explicit;
  if (value.is<List>() && type->is_data()) return build(cx, value.as<List>(), type, span);
  if (value.is<Text>() && type == type_of(cx, ir::Type::Bool)) return number(cx, cx.ir.boolean(true));
  if (value.is_untyped() && type->is_number() && !is_explicit) check_literal_range(cx, value, type, span);
  if (type_of(cx, value) == type) return value.is<RValue>() ? RValue{type, value.scalars()} : value;
  if (type->kind == TypeKind::Tile && value.is<RValue>() &&
      (type->is_leaf() ? value.type()->is_leaf() : value.type() == type->element))
    return convert_to_tile(cx, value, type, span);
  const bool are_numbers = value.is_number() && type->is_number();
  if (!are_numbers || (!is_explicit && (value.type()->is_scoped || type->kind == TypeKind::Enum))) {
    const char* for_tile =
        "`cast<T>(t)` converts a tile, `map(f, t)` applies a function to each element, and `sum`, `min` and "
        "`max` give one number";
    fail(cx, span, "`{}` is {}, and `{}` is needed here", span, value, type,
         are_numbers ? Fix{"write the cast: `static_cast<{}>(...)`", type->name}
                     : Fix{value.is_tile() ? for_tile : fix_for_missing_index(value)});
  }
  const ir::Type from = value.type()->scalar;
  cx.ir.at(span);
  const bool between_integers = ir::is_integer(from) && ir::is_integer(type->scalar) && from != type->scalar;
  const OpId result = between_integers ? compute(cx, OpKind::Convert, type->scalar, value.scalars(), span)
                                       : cx.ir.convert(value.scalar(), type->scalar);
  return RValue{type, {result}};
}

OpId convert(Context& cx, const Argument& argument, ir::Type type) {
  return convert(cx, argument.value, type_of(cx, type), argument.span).scalar();
}

OpId to_integer(Context& cx, const Argument& argument, std::string_view what) {
  const Value& value = argument.value;
  if (!value.is_number() || ir::is_float(value.type()->scalar) || value.type()->is_scoped)
    fail(cx, argument.span, "{} must be an integer, and this is {}", what, value);
  return value.type()->scalar == ir::Type::Bool ? convert(cx, argument, ir::Type::I32) : value.scalar();
}

RValue zero(Context& cx, const Type* type, Span span) {
  check_copyable(cx, type, span);
  RValue value{type};
  for_each_leaf(*type, [&](const ir::Field& field, const ir::Shape& shape) {
    value.scalars.push_back(cx.ir.at(span).zeros(field.type, shape));
  });
  return value;
}

int64_t count_elements(Context& cx, const List& list, const Type* element, Span span) {
  check_copyable(cx, element, span);
  int64_t count = 0;
  std::vector<OpId> scalars;
  ListReader reader(cx, list, scalars, span);
  cx.ir.collect([&] {
    for (; !reader.is_done(); count++, scalars.clear()) reader.read_member(element);
  });
  return count;
}

OpId condition_of(Context& cx, const Expr& expr) { return convert(cx, operand_of(cx, expr), ir::Type::Bool); }

OpId index_of(Context& cx, const Expr& expr) {
  const OpId index = to_integer(cx, operand_of(cx, expr), "an index or extent");
  return cx.ir.at(expr.span).convert(index, ir::Type::I64);
}

}  // namespace safecuda::frontend
