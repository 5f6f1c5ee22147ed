#include "ir/evaluate/float_format.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace safecuda::ir {
namespace {

struct Format {
  int exponent_bits;
  int fraction_bits;
  Bits largest_finite;
  bool has_infinity;
  bool saturates;

  Bits sign() const { return Bits{1} << (exponent_bits + fraction_bits); }
  int min_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
};

Format format_of(Type type) {
  if (type == Type::E4M3) return {4, 3, 0x7e, false, true};
  if (type == Type::E5M2) return {5, 2, 0x7b, true, true};
  if (type == Type::F16) return {5, 10, 0x7bff, true, false};
  return {8, 7, 0x7f7f, true, false};
}

double decode_magnitude(const Format& format, Bits magnitude) {
  if (format.has_infinity && magnitude == format.largest_finite + 1) {
    return std::numeric_limits<double>::infinity();
  }
  if (magnitude > format.largest_finite) return std::numeric_limits<double>::quiet_NaN();
  const int binade = std::max(static_cast<int>(magnitude >> format.fraction_bits) - 1, 0);
  const Bits significand = magnitude - (static_cast<Bits>(binade) << format.fraction_bits);
  return std::ldexp(static_cast<double>(significand), binade + format.min_exponent() - format.fraction_bits);
}

// Encodings are ordered as their magnitudes are, so a significand that rounds up carries into the exponent.
Bits encode_magnitude(const Format& format, double magnitude) {
  const Bits overflow = format.largest_finite + (format.saturates ? 0 : 1);
  if (std::isinf(magnitude)) return overflow;
  if (magnitude == 0) return 0;
  const int exponent = std::max(std::ilogb(magnitude), format.min_exponent());
  const auto significand =
      static_cast<Bits>(std::rint(std::ldexp(magnitude, format.fraction_bits - exponent)));
  const auto binade = static_cast<Bits>(exponent - format.min_exponent());
  return std::min((binade << format.fraction_bits) + significand, overflow);
}

}  // namespace

double decode_narrow(Type type, Bits bits) {
  const Format format = format_of(type);
  const double magnitude = decode_magnitude(format, bits & (format.sign() - 1));
  return (bits & format.sign()) != 0 ? -magnitude : magnitude;
}

Bits encode_narrow(Type type, double value) {
  const Format format = format_of(type);
  if (std::isnan(value)) return format.sign() - 1;
  return (std::signbit(value) ? format.sign() : 0) | encode_magnitude(format, std::fabs(value));
}

double sum_rounded_to_odd(double a, double b) {
  const double sum = a + b;
  if (!std::isfinite(sum)) return sum;
  const double part_of_b = sum - a;
  const double error = (a - (sum - part_of_b)) + (b - part_of_b);
  if (error == 0 || (std::bit_cast<Bits>(sum) & 1) != 0) return sum;
  return std::nextafter(sum, std::copysign(std::numeric_limits<double>::infinity(), error));
}

}  // namespace safecuda::ir
