// Expressions made only of unsuffixed float literals and integer constants, which are called untyped. Each is
// a `float`, and is computed in `double` as well, for the case that it meets a `double`.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "frontend/elaborator.h"
#include "ir/primitive.h"

namespace safecuda::frontend {

bool Elaborator::are_untyped(std::span<const Argument> operands) const {
  const auto is_untyped = [](const Argument& operand) {
    return operand.value.unsuffixed || operand.value.as_double;
  };
  const auto fits = [&](const Argument& operand) {
    const Value& value = operand.value;
    return is_untyped(operand) ||
           (value.kind == ValueKind::Scalars && value.type->is_number() && !value.type->is_scoped &&
            !ir::is_float(value.type->scalar) && ir_.constant_of(value.scalar()));
  };
  return std::ranges::any_of(operands, is_untyped) && std::ranges::all_of(operands, fits);
}

OpId Elaborator::in_double(const Value& untyped) {
  if (untyped.unsuffixed) return ir_.constant(ir::float_scalar(ir::Type::F64, *untyped.unsuffixed));
  return untyped.as_double ? untyped.as_double : ir_.convert(untyped.scalar(), ir::Type::F64);
}

// `combine` has no effects, since it may run twice.
Value Elaborator::keep_untyped(const Arguments& operands,
                               const std::function<Value(const Arguments&)>& combine) {
  if (!are_untyped(operands)) return combine(operands);
  Arguments floats;
  Arguments doubles;
  for (const Argument& operand : operands) {
    floats.push_back({number(operand.value.scalar()), operand.span});
    doubles.push_back({number(in_double(operand.value)), operand.span});
  }
  Value result = combine(floats);
  if (result.type != type_of(ir::Type::F32)) return result;
  const Value precise = combine(doubles);
  if (precise.type == type_of(ir::Type::F64)) result.as_double = precise.scalar();
  return result;
}

void Elaborator::check_literal_range(const Value& untyped, const Type* type, Span span) {
  const std::optional<ir::Scalar> meant = ir_.constant_of(in_double(untyped));
  const std::optional<ir::Scalar> as_float = ir_.constant_of(untyped.scalar());
  if (!meant || !as_float || !ir::is_float(type->scalar) || type->scalar == ir::Type::F64) return;
  const double exact = ir::float_value(*meant);
  const double rounded = ir::float_value(ir::float_scalar(type->scalar, ir::float_value(*as_float)));
  if (exact == 0 || !std::isfinite(exact) || (rounded != 0 && !std::isinf(rounded))) return;
  warn(Code::Overflow, span,
       fmt::format("{} becomes {} as a `{}`", exact, rounded == 0 ? "zero" : "infinity", type->name),
       "the suffix `L` makes a literal a `double`");
}

}  // namespace safecuda::frontend
