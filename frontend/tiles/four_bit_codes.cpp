#include "frontend/tiles/four_bit_codes.h"

#include <cmath>

#include "frontend/tiles/bits.h"

namespace safecuda::frontend {
namespace {

using enum ir::Type;
using ir::OpId;
using ir::OpKind;

constexpr int kScaleBias = 127;
constexpr int kScaleNan = 255;

// Of a float of 16 bits or more.
struct FloatFields {
  explicit FloatFields(ir::Type type)
      : type(type),
        fraction(type == F16    ? 10
                 : type == BF16 ? 7
                 : type == F32  ? 23
                                : 52) {}

  ir::Wide bits(double value) const { return ir::float_scalar(type, value).bits; }

  ir::Type type;
  int fraction;
  int sign = ir::width_of(type) - 1;
  int bias = (1 << (sign - fraction - 1)) - 1;
};

// As a U32, the field of `width` bits at that I32 place.
OpId field_at(ir::Builder& ir, OpId bits, OpId place, int width) {
  const OpId distance = ir.convert(ir.times(place, width), ir[bits].type);
  return ir.convert(ir.binary(OpKind::And, ir.binary(OpKind::Shr, bits, distance), (1 << width) - 1), U32);
}

// Turns the code at the bottom of each lane of a word into a float. `lanes` has the lowest bit of each.
OpId place_in_floats(ir::Builder& ir, FourBits format, OpId codes, const FloatFields& fields,
                     ir::Wide lanes) {
  if (format != FourBits::Float) {
    const ir::Wide base = fields.bits(std::ldexp(1, fields.fraction)) + (format == FourBits::Signed ? 8 : 0);
    return ir.binary(OpKind::Xor, codes, base * lanes);
  }
  const OpId size = ir.binary(OpKind::Shl, codes, fields.fraction - 1);
  const OpId both = ir.either(size, ir.binary(OpKind::Shl, codes, fields.sign - 3));
  return ir.binary(OpKind::And, both,
                   ((ir::Wide{7} << (fields.fraction - 1)) + (ir::Wide{1} << fields.sign)) * lanes);
}

// An integer is the last bits of a power of two. An e2m1 has the least exponents, with its subnormal in
// place.
OpId correct_float(ir::Builder& ir, FourBits format, OpId bits, const FloatFields& fields) {
  const OpId placed = from_bits(ir, bits, fields.type);
  if (format == FourBits::Float)
    return ir.binary(OpKind::Mul, placed, float_constant(ir, fields.type, std::ldexp(1, fields.bias - 1)));
  const double base = std::ldexp(1, fields.fraction) + (format == FourBits::Signed ? 8 : 0);
  return ir.binary(OpKind::Sub, placed, float_constant(ir, fields.type, base));
}

// The two codes of a byte go to the halves of one word.
OpId decode_in_pairs(ir::Builder& ir, FourBits format, OpId bits, OpId place, const FloatFields& fields) {
  const OpId byte = field_at(ir, bits, ir.binary(OpKind::Shr, place, 1), 8);
  const OpId codes = ir.binary(OpKind::And, ir.times(byte, 0x1001), 0x000f000f);
  const OpId pair = place_in_floats(ir, format, codes, fields, 0x00010001);
  return correct_float(ir, format, field_at(ir, pair, ir.binary(OpKind::And, place, 1), 16), fields);
}

// Four codes go to the bytes of one word. No sum carries from one byte to the next.
OpId decode_in_fours(ir::Builder& ir, FourBits format, OpId bits, OpId place, ir::Type type) {
  OpId word = field_at(ir, bits, ir.binary(OpKind::Shr, place, 2), 16);
  for (const auto& [distance, mask] : {std::pair{8, 0x00ff00ff}, {4, 0x0f0f0f0f}})
    word = ir.binary(OpKind::And, ir.either(word, ir.binary(OpKind::Shl, word, distance)), mask);
  if (format == FourBits::Signed)
    word = ir.plus(word, ir.times(ir.binary(OpKind::And, word, 0x08080808), 0xf0 / 8));
  return from_bits(ir, field_at(ir, word, ir.binary(OpKind::And, place, 3), 8), type);
}

// An e2m1 loses its fraction, as any float does.
OpId decode_to_int(ir::Builder& ir, FourBits format, OpId code) {
  constexpr uint32_t kWholeParts = 0x64321100;
  code = ir.convert(code, I32);
  if (format == FourBits::Unsigned) return code;
  if (format == FourBits::Signed) return ir.binary(OpKind::Sub, ir.binary(OpKind::Xor, code, 8), 8);
  const OpId table = ir.integer(U32, kWholeParts);
  const OpId size = ir.convert(field_at(ir, table, ir.binary(OpKind::And, code, 7), 4), I32);
  const OpId negated = ir.primitive(OpKind::Neg, I32, {size});
  return ir.select(ir.binary(OpKind::Lt, code, 8), size, negated);
}

// No float loses anything, and an integer only where four bits have long saturated.
OpId widened(ir::Builder& ir, OpId value) { return ir.convert(value, ir[value].type == F64 ? F64 : F32); }

OpId magnitude_bits(ir::Builder& ir, OpId bits) {
  return ir.binary(OpKind::And, bits, ir::max_of(ir[bits].type) / 2);
}

// A sum with a large power of two rounds to its last place, and leaves the count of those in the low bits.
OpId encode_integer(ir::Builder& ir, OpId value, int least, int most) {
  const FloatFields fields(ir[value].type);
  const OpId is_number = ir.binary(OpKind::Eq, value, value);
  value = ir.select(is_number, value, ir.zero(fields.type));
  value = ir.binary(OpKind::Max, value, float_constant(ir, fields.type, least));
  value = ir.binary(OpKind::Min, value, float_constant(ir, fields.type, most));
  return bits_of(ir, ir.plus(value, float_constant(ir, fields.type, std::ldexp(1.5, fields.fraction))));
}

// The same, with a last place of 1/2 below 2, of 1 below 4, and else of 2. Each step up leaves out two codes.
OpId encode_float(ir::Builder& ir, OpId value) {
  const FloatFields fields(ir[value].type);
  const OpId bits = bits_of(ir, value);
  const OpId whole = magnitude_bits(ir, bits);
  const OpId size = ir.binary(OpKind::Min, whole, fields.bits(6));
  const OpId exponent = ir.binary(OpKind::Max, ir.binary(OpKind::Shr, size, fields.fraction), fields.bias);
  const OpId power = ir.binary(OpKind::Shl, ir.plus(exponent, fields.fraction - 1), fields.fraction);
  const OpId large = from_bits(ir, power, fields.type);
  const OpId count = bits_of(ir, ir.plus(large, from_bits(ir, size, fields.type)));
  const OpId code = ir.plus(count, ir.times(ir.binary(OpKind::Sub, exponent, fields.bias), 2));
  const OpId sign = ir.binary(OpKind::And, ir.binary(OpKind::Shr, bits, fields.sign - 3), 8);
  const OpId with_sign = ir.either(code, sign);
  return ir.select(ir.binary(OpKind::Le, whole, fields.bits(INFINITY)), with_sign, code);
}

}  // namespace

OpId decode_four_bits(ir::Builder& ir, FourBits format, OpId word, OpId place, ir::Type type) {
  const OpId bits = bits_of(ir, word);
  if (type == F16 || type == BF16) return decode_in_pairs(ir, format, bits, place, FloatFields(type));
  if (ir::is_integer(type) && ir::size_of(type) == 1 && format != FourBits::Float)
    return decode_in_fours(ir, format, bits, place, type);
  const OpId code = field_at(ir, bits, place, 4);
  if (ir::is_integer(type)) return ir.convert(decode_to_int(ir, format, code), type);
  const FloatFields fields(F32);
  return ir.convert(correct_float(ir, format, place_in_floats(ir, format, code, fields, 1), fields), type);
}

OpId encode_four_bits(ir::Builder& ir, FourBits format, OpId value) {
  const ir::Type own = ir[value].type;
  const int least = format == FourBits::Signed ? -8 : 0;
  const int most = least + 15;
  OpId code;
  if (format == FourBits::Float) {
    code = encode_float(ir, widened(ir, value));
  } else if (ir::is_float(own)) {
    code = encode_integer(ir, widened(ir, value), least, most);
  } else {
    code = ir.binary(OpKind::Min, ir.convert(value, std::max(own, I32)), most);
    if (ir::is_signed_integer(own)) code = ir.binary(OpKind::Max, code, least);
    code = bits_of(ir, code);
  }
  return ir.convert(ir.binary(OpKind::And, code, 15), U32);
}

// It is the exponent of a `float` or a `bfloat16`, but for the least, which is their largest subnormal power.
OpId decode_e8m0(ir::Builder& ir, OpId byte, ir::Type type) {
  const FloatFields fields(type == BF16 ? BF16 : F32);
  const OpId code = ir.convert(ir.binary(OpKind::And, bits_of(ir, byte), kScaleNan), U32);
  const OpId power =
      ir.binary(OpKind::Max, ir.binary(OpKind::Shl, code, fields.fraction), 1 << (fields.fraction - 1));
  const OpId nan = ir.integer(U32, ir::canonical_nan(fields.type).bits);
  return ir.convert(from_bits(ir, ir.select(ir.equals(code, kScaleNan), nan, power), fields.type), type);
}

OpId encode_e8m0(ir::Builder& ir, OpId value) {
  value = widened(ir, value);
  const FloatFields fields(ir[value].type);
  const OpId size = magnitude_bits(ir, bits_of(ir, value));
  const OpId above =
      ir.binary(OpKind::Shr, ir.plus(size, (ir::Wide{1} << fields.fraction) - 1), fields.fraction);
  OpId code = ir.binary(OpKind::Min, ir.binary(OpKind::Sub, above, fields.bias - kScaleBias), kScaleNan - 1);
  const OpId is_tiny = ir.binary(OpKind::Le, size, fields.bits(std::ldexp(1, -kScaleBias)));
  code = ir.select(is_tiny, ir.zero(ir[code].type), code);
  const OpId is_number = ir.binary(OpKind::Le, size, fields.bits(INFINITY));
  return from_bits(ir, ir.select(is_number, code, ir.integer(ir[code].type, kScaleNan)), U8);
}

}  // namespace safecuda::frontend
