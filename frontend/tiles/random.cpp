// Counter-based random numbers, for threads and tiles: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
// The floats are made only of operations that round correctly, so they have the same bits on every device.
#include <numbers>

#include "frontend/tiles/bits.h"
#include "frontend/tiles/elements.h"
#include "frontend/values/conversions.h"

namespace safecuda::frontend {
namespace {

using enum ir::Type;
using Words = std::array<OpId, 4>;

enum class Distribution : uint8_t { Bits, Uniform, Normal };

// The low half, and the high one.
std::array<OpId, 2> halves_of(ir::Builder& ir, OpId wide) {
  return {from_bits(ir, wide, U32), from_bits(ir, ir.binary(OpKind::Shr, wide, 32), U32)};
}

// Of three U64s.
Words philox(ir::Builder& ir, OpId seed, OpId counter, OpId stream) {
  constexpr int kRounds = 10;
  constexpr std::array<uint32_t, 2> kMultipliers = {0xD2511F53, 0xCD9E8D57};
  constexpr std::array<uint32_t, 2> kKeySteps = {0x9E3779B9, 0xBB67AE85};
  std::array<OpId, 2> key = halves_of(ir, seed);
  const std::array<OpId, 2> first = halves_of(ir, counter);
  const std::array<OpId, 2> second = halves_of(ir, stream);
  Words words = {first[0], first[1], second[0], second[1]};
  for (int round = 0; round < kRounds; round++) {
    Words next;
    for (const size_t i : {0, 1}) {
      const size_t other = 1 - i;
      const auto [low, high] =
          halves_of(ir, ir.times(ir.convert(words[2 * other], U64), kMultipliers[other]));
      next[2 * i] = ir.binary(OpKind::Xor, ir.binary(OpKind::Xor, high, words[2 * i + 1]), key[i]);
      next[2 * i + 1] = low;
      key[i] = ir.plus(key[i], kKeySteps[i]);
    }
    words = next;
  }
  return words;
}

// Of an I32.
OpId has_bit(ir::Builder& ir, OpId number, int bit) {
  return ir.equals(ir.binary(OpKind::And, number, bit), bit);
}

OpId multiply_add(ir::Builder& ir, OpId a, OpId b, OpId c) {
  return ir.primitive(OpKind::Math, F32, {a, b, c}, ir::MathFunction::Fma);
}

OpId scaled(ir::Builder& ir, OpId value, double factor) {
  return ir.binary(OpKind::Mul, value, float_constant(ir, F32, factor));
}

// From the highest coefficient.
OpId polynomial(ir::Builder& ir, OpId x, std::initializer_list<double> coefficients) {
  OpId sum;
  for (const double coefficient : coefficients) {
    const OpId term = float_constant(ir, F32, coefficient);
    sum = sum ? multiply_add(ir, sum, x, term) : term;
  }
  return sum;
}

// sqrt(-2 ln u), for u = (word + 1/2) / 2^32. With u = (1 + f) 2^e, the polynomial is a least-squares fit to
// ln(1 + f) / f at Chebyshev points, for 1 + f between sqrt(1/2) and sqrt(2). It is within 3e-8.
OpId radius_of(ir::Builder& ir, OpId word) {
  constexpr int kFractionBits = 23;
  const ir::Bits least = ir::float_scalar(F32, std::numbers::sqrt2 / 2).bits;
  const OpId whole = ir.convert(word, F32);
  const OpId unit = float_constant(ir, F32, 0x1p-32);
  const OpId uniform = multiply_add(ir, whole, unit, float_constant(ir, F32, 0x1p-33));
  const OpId past = ir.binary(OpKind::Sub, bits_of(ir, uniform), least);
  const OpId exponent = ir.convert(ir.binary(OpKind::Shr, from_bits(ir, past, I32), kFractionBits), F32);
  const OpId fraction = ir.plus(ir.binary(OpKind::And, past, (1 << kFractionBits) - 1), least);
  const OpId near_one = from_bits(ir, fraction, F32);
  const OpId f = ir.binary(OpKind::Sub, near_one, float_constant(ir, F32, 1));
  const OpId ratio = polynomial(ir, f,
                                {0.0874394535, -0.143773306, 0.149490955, -0.16560696, 0.199569775,
                                 -0.250021535, 0.333341833, -0.49999987, 1});
  const OpId logarithm = multiply_add(ir, f, ratio, scaled(ir, exponent, std::numbers::ln2));
  return ir.primitive(OpKind::Math, F32, {scaled(ir, logarithm, -2)}, ir::MathFunction::Sqrt);
}

// The cosine of word / 2^32 turns, or the sine, from Taylor series about the nearest quarter turn.
OpId circle_at(ir::Builder& ir, OpId word, OpId is_sine) {
  const OpId rest = ir.convert(from_bits(ir, ir.binary(OpKind::Shl, word, 2), I32), F32);
  const OpId angle = scaled(ir, rest, std::numbers::pi / 2 * 0x1p-32);
  const OpId square = ir.binary(OpKind::Mul, angle, angle);
  const OpId cosine = polynomial(ir, square, {1.0 / 40320, -1.0 / 720, 1.0 / 24, -1.0 / 2, 1});
  const OpId sine = ir.binary(OpKind::Mul, angle,
                              polynomial(ir, square, {1.0 / 362880, -1.0 / 5040, 1.0 / 120, -1.0 / 6, 1}));
  const OpId nearest = ir.convert(ir.binary(OpKind::Shr, ir.plus(word, 1 << 29), 30), I32);
  const OpId quarter = ir.binary(OpKind::Sub, nearest, ir.convert(is_sine, I32));
  const OpId size = ir.select(has_bit(ir, quarter, 1), sine, cosine);
  const OpId negated = ir.primitive(OpKind::Neg, F32, {size});
  return ir.select(has_bit(ir, ir.plus(quarter, 1), 2), negated, size);
}

// The number at an I32 place among the four. Normal ones come in pairs, by Box and Muller's transform.
OpId number_at(ir::Builder& ir, const Words& words, OpId place, Distribution distribution) {
  const OpId is_later_pair = has_bit(ir, place, 2);
  const OpId is_second = has_bit(ir, place, 1);
  const OpId first = ir.select(is_later_pair, words[2], words[0]);
  const OpId second = ir.select(is_later_pair, words[3], words[1]);
  if (distribution == Distribution::Normal) {
    const OpId radius = radius_of(ir, first);
    return ir.binary(OpKind::Mul, radius, circle_at(ir, second, is_second));
  }
  const OpId word = ir.select(is_second, second, first);
  if (distribution == Distribution::Bits) return word;
  return scaled(ir, ir.convert(ir.binary(OpKind::Shr, word, 8), F32), 0x1p-24);
}

// The seed, the counter or the index, and the stream, as U64s. A negative one counts from 2^64.
std::array<OpId, 3> keys_of_call(Context& cx, std::string_view name, const Arguments& arguments, Span span) {
  std::array<OpId, 3> keys{};
  keys.back() = cx.ir.zero(U64);
  for (size_t i = 0; i < arguments.size(); i++) {
    const OpId given = to_integer(cx, arguments[i], fmt::format("an argument of `{}`", name));
    cx.ir.at(span);
    keys.at(i) = bits_of(cx.ir, cx.ir[given].type == U64 ? given : cx.ir.convert(given, I64));
  }
  return keys;
}

Value draw_one(Distribution distribution, Context& cx, const BuiltinCall& call) {
  check_no_template_arguments(cx, call);
  ir::Builder& ir = cx.ir;
  const auto [seed, index, stream] = keys_of_call(cx, call.name, call.arguments, call.span);
  const Words words = philox(ir, seed, ir.binary(OpKind::Shr, index, 2), stream);
  return number(cx, number_at(ir, words, ir.convert(ir.binary(OpKind::And, index, 3), I32), distribution));
}

Value draw_four(Distribution distribution, Context& cx, const BuiltinCall& call) {
  check_no_template_arguments(cx, call);
  const auto rule = [&](const Arguments& arguments) {
    const auto [seed, counter, stream] = keys_of_call(cx, call.name, arguments, call.span);
    return [&cx, distribution, words = philox(cx.ir, seed, counter, stream)](OpId place) {
      return number_at(cx.ir, words, place, distribution);
    };
  };
  const int last = static_cast<int>(common_shape(cx, call.arguments, call.span).size()) - 1;
  return by_parts(cx, call.arguments, 4, last, rule, call.span);
}

}  // namespace

void add_random_numbers(Builtins& builtins) {
  for (const auto& [one, four, distribution] : {std::tuple{"rand_bits", "philox", Distribution::Bits},
                                                {"rand", "rand4", Distribution::Uniform},
                                                {"randn", "randn4", Distribution::Normal}}) {
    builtins[one] = {2, 3, std::bind_front(draw_one, distribution), BuiltinKind::OnBits};
    builtins[four] = {2, 3, std::bind_front(draw_four, distribution)};
  }
}

}  // namespace safecuda::frontend
