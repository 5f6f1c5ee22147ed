#include "runtime/launch/argument.h"

#include <cmath>

namespace safecuda::runtime {

std::optional<ir::Scalar> convert_checked(ir::Scalar number, ir::Type type) {
  if (ir::is_float(type)) {
    if (number.type == type) return number;
    const double value =
        ir::is_float(number.type) ? ir::float_value(number) : static_cast<double>(ir::integer_value(number));
    const ir::Scalar rounded = ir::float_scalar(type, value);
    if (std::isfinite(value) && !std::isfinite(ir::float_value(rounded))) return std::nullopt;
    return rounded;
  }
  ir::Wide value = 0;
  if (ir::is_float(number.type)) {
    // Past 2^53 a double may already be a rounded integer.
    const double real = ir::float_value(number);
    if (real != std::trunc(real) || std::abs(real) >= 0x1p53) return std::nullopt;
    value = static_cast<int64_t>(real);
  } else {
    value = ir::integer_value(number);
  }
  if (value < ir::min_of(type) || value > ir::max_of(type)) return std::nullopt;
  return ir::integer_scalar(type, value);
}

}  // namespace safecuda::runtime
