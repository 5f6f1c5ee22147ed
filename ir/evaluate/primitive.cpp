#include "ir/evaluate/primitive.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <type_traits>

#include "base/error.h"
#include "ir/evaluate/float_format.h"
#include "ir/evaluate/math_functions.h"

namespace safecuda::ir {
namespace {

template <Type T>
using Tag = std::integral_constant<Type, T>;

// Calls `choose` with the type as a constant.
template <typename Choose>
Evaluator with_type(Type type, Choose choose) {
  switch (type) {
#define TYPE(kind, name, bytes)                                  \
  case Type::kind:                                               \
    if constexpr ((bytes) > 0) return choose(Tag<Type::kind>{}); \
    break;
#include "ir/types.def"
  }
  return nullptr;
}

template <Type T>
Bits wrap(Bits bits) {
  constexpr int kWidth = width_of(T);
  constexpr bool kSigned = is_signed_integer(T);
  return extend(bits, kWidth, kSigned);
}

inline double decode(Type type, Bits bits) {
  if (type == Type::F64) return std::bit_cast<double>(bits);
  if (type == Type::F32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  return decode_narrow(type, bits);
}

// A double is more than twice as precise as the other formats, so a sum, product, quotient or root that is
// computed in one and then encoded is correctly rounded.
inline Bits encode(Type type, double value) {
  if (type == Type::F64) return std::bit_cast<Bits>(value);
  if (type == Type::F32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  return encode_narrow(type, value);
}

// A GPU's arithmetic on floats has one NaN, where the host's passes on an operand's.
inline Bits result_of(Type type, double value) {
  return type == Type::F32 && std::isnan(value) ? canonical_nan(type).bits : encode(type, value);
}

// Host is int64_t or uint64_t.
template <typename Host>
Bits quotient(Host a, Host b) {
  if (b == 0) return 0;
  return std::is_signed_v<Host> && b == Host(-1) ? -static_cast<Bits>(a) : static_cast<Bits>(a / b);
}

template <typename Host>
Bits rest(Host a, Host b) {
  return b == 0 || (std::is_signed_v<Host> && b == Host(-1)) ? 0 : static_cast<Bits>(a % b);
}

template <typename Host>
Bits ceiling_quotient(Host a, Host b) {
  const bool rounded_down = rest(a, b) != 0 && (a > 0) == (b > 0);
  return quotient(a, b) + (rounded_down ? 1 : 0);
}

#define MEANING(kind, result)                                                                                \
  if (wanted == OpKind::kind) {                                                                              \
    return []([[maybe_unused]] Bits a, [[maybe_unused]] Bits b, Bits) { return static_cast<Bits>(result); }; \
  }

// The primitives whose meaning does not depend on the width.
template <typename Host>
Evaluator on_any_width(OpKind wanted) {
  MEANING(Rem, rest<Host>(a, b))
  MEANING(Min, std::min<Host>(a, b))
  MEANING(Max, std::max<Host>(a, b))
  MEANING(And, a & b)
  MEANING(Or, a | b)
  MEANING(Xor, a ^ b)
  MEANING(Eq, a == b)
  MEANING(Ne, a != b)
  MEANING(Lt, static_cast<Host>(a) < static_cast<Host>(b))
  MEANING(Le, static_cast<Host>(a) <= static_cast<Host>(b))
  return nullptr;
}

template <Type T>
Evaluator on_integers(OpKind wanted) {
  using Host = std::conditional_t<is_signed_integer(T), int64_t, uint64_t>;
  constexpr int kWidth = width_of(T);
  MEANING(Add, wrap<T>(a + b))
  MEANING(Sub, wrap<T>(a - b))
  MEANING(Mul, wrap<T>(a * b))
  MEANING(Div, wrap<T>(quotient<Host>(a, b)))
  MEANING(CeilDiv, wrap<T>(ceiling_quotient<Host>(a, b)))
  MEANING(Neg, wrap<T>(-a))
  MEANING(Abs, wrap<T>(static_cast<Host>(a) > 0 ? a : -a))
  MEANING(Not, wrap<T>(~a))
  MEANING(Shl, wrap<T>(a << (b % kWidth)))
  MEANING(Shr, static_cast<Host>(a) >> (b % kWidth))
  MEANING(Popcount, std::popcount(extend(a, kWidth, false)))
  MEANING(CountlZero, std::countl_zero(extend(a, kWidth, false)) - (64 - kWidth))
  MEANING(CountrZero, a == 0 ? kWidth : std::countr_zero(a))
  return on_any_width<Host>(wanted);
}

// One NaN is ignored, and -0 is below +0.
double smaller(double a, double b) { return a < b || std::isnan(b) || (a == b && std::signbit(a)) ? a : b; }
double larger(double a, double b) { return a > b || std::isnan(b) || (a == b && std::signbit(b)) ? a : b; }

template <Type T>
Evaluator on_floats(OpKind wanted) {
  constexpr Bits kSign = Bits{1} << (width_of(T) - 1);
  MEANING(Add, result_of(T, decode(T, a) + decode(T, b)))
  MEANING(Sub, result_of(T, decode(T, a) - decode(T, b)))
  MEANING(Mul, result_of(T, decode(T, a) * decode(T, b)))
  MEANING(Div, result_of(T, decode(T, a) / decode(T, b)))
  MEANING(Min, result_of(T, smaller(decode(T, a), decode(T, b))))
  MEANING(Max, result_of(T, larger(decode(T, a), decode(T, b))))
  MEANING(Neg, a ^ kSign)
  MEANING(Abs, a & ~kSign)
  MEANING(Eq, decode(T, a) == decode(T, b))
  MEANING(Ne, decode(T, a) != decode(T, b))
  MEANING(Lt, decode(T, a) < decode(T, b))
  MEANING(Le, decode(T, a) <= decode(T, b))
  return nullptr;
}

#undef MEANING

// The product of two floats of 32 bits or fewer is exact in a double.
template <Type T>
Bits narrow_fma(Bits a, Bits b, Bits c) {
  return result_of(T, sum_rounded_to_odd(decode(T, a) * decode(T, b), decode(T, c)));
}

template <Type T, MathFunction Function>
Bits math(Bits a, Bits b, Bits c) {
  constexpr Bits kSign = Bits{1} << (width_of(T) - 1);
  if (Function == MathFunction::Copysign) return (a & ~kSign) | (b & kSign);  // A NaN keeps its other bits.
  return result_of(T, evaluate_math(Function, decode(T, a), decode(T, b), decode(T, c)));
}

Evaluator math_evaluator(Type type, MathFunction function) {
  static constexpr std::array kTable = {
#define MATH(kind, name, operands, meaning) \
  std::array<Evaluator, 2>{math<Type::F32, MathFunction::kind>, math<Type::F64, MathFunction::kind>},
#include "ir/math.def"
  };
  if (function == MathFunction::Fma) {
    if (type == Type::F16) return narrow_fma<Type::F16>;
    if (type == Type::BF16) return narrow_fma<Type::BF16>;
    if (type == Type::F32) return narrow_fma<Type::F32>;
  }
  if (type != Type::F32 && type != Type::F64) return nullptr;
  return kTable[static_cast<size_t>(function)][type == Type::F64 ? 1 : 0];
}

Bits integer_to_float(Type type, Wide value) {
  const auto high = static_cast<double>(static_cast<int64_t>(value >> 32)) * 0x1p32;
  const auto low = static_cast<double>(static_cast<uint32_t>(value));
  return encode(type, type == Type::F64 ? high + low : sum_rounded_to_odd(high, low));
}

Bits convert_float(Type to, double value) {
  if (is_float(to)) return encode(to, value);
  if (to == Type::Bool) return value != 0 ? 1 : 0;
  if (std::isnan(value)) return 0;
  const auto whole = static_cast<Wide>(std::clamp(value, -0x1p64, 0x1p64));
  return static_cast<Bits>(std::clamp(whole, min_of(to), max_of(to)));
}

template <Type From, Type To>
Bits convert(Bits a, Bits, Bits) {
  if constexpr (is_float(From)) {
    return convert_float(To, decode(From, a));
  } else if constexpr (is_float(To)) {
    return integer_to_float(To, integer_value({From, a}));
  } else if constexpr (To == Type::Bool) {
    return a != 0 ? 1 : 0;
  } else {
    return wrap<To>(a);
  }
}

Evaluator convert_evaluator(Type from, Type to) {
  return with_type(from, [to]<Type From>(Tag<From>) {
    // Integers are held extended, so only their sign matters.
    using Source = Tag<is_float(From) || From == Type::U64 ? From : Type::I64>;
    return with_type(to, []<Type To>(Tag<To>) -> Evaluator { return convert<Source::value, To>; });
  });
}

Evaluator find_evaluator(const Primitive& primitive) {
  const OpKind kind = primitive.kind;
  if (kind == OpKind::Select) return [](Bits condition, Bits a, Bits b) { return condition != 0 ? a : b; };
  if (kind == OpKind::Math) return math_evaluator(primitive.result, primitive.math);
  if (kind == OpKind::Convert) return convert_evaluator(primitive.operand, primitive.result);
  if (kind == OpKind::BitCast) {
    return with_type(primitive.result, []<Type T>(Tag<T>) -> Evaluator {
      return [](Bits a, Bits, Bits) { return wrap<T>(a); };
    });
  }
  return with_type(primitive.operand, [kind]<Type T>(Tag<T>) {
    if constexpr (is_float(T)) {
      return on_floats<T>(kind);
    } else {
      return on_integers<T>(kind);
    }
  });
}

}  // namespace

Scalar float_scalar(Type type, double value) { return {type, encode(type, value)}; }

double float_value(Scalar scalar) { return decode(scalar.type, scalar.bits); }

std::string to_string(Scalar scalar) {
  if (scalar.type == Type::Bool) return scalar.bits != 0 ? "true" : "false";
  if (!is_float(scalar.type)) return fmt::to_string(integer_value(scalar));
  const double value = float_value(scalar);
  return scalar.type == Type::F64 ? fmt::to_string(value) : fmt::to_string(static_cast<float>(value));
}

Scalar canonical_nan(Type type) { return {type, (Bits{1} << (width_of(type) - 1)) - 1}; }

Primitive primitive_of(const Function& function, const Op& op) {
  Primitive primitive{op.kind, op.type, function[op.operands.back()].type};
  if (op.kind == OpKind::Math) primitive.math = op.info<MathFunction>();
  return primitive;
}

Evaluator evaluator_of(const Primitive& primitive) {
  if (const Evaluator evaluator = find_evaluator(primitive)) return evaluator;
  throw InternalError(
      fmt::format("`{}` has no meaning on {}", traits_of(primitive.kind).name, name_of(primitive.operand)));
}

bool is_exact(const Primitive& primitive, Bits left, Bits right) {
  if (!is_integer(primitive.result) || !is_integer(primitive.operand)) return true;
  const auto fits = [&](Wide value) {
    return value >= min_of(primitive.result) && value <= max_of(primitive.result);
  };
  const OpKind kind = primitive.kind;
  const Wide a = integer_value({primitive.operand, left});
  const Wide b = integer_value({primitive.operand, right});
  Wide product = 0;
  if (kind == OpKind::Add) return fits(a + b);
  if (kind == OpKind::Sub) return fits(a - b);
  if (kind == OpKind::Mul) return !__builtin_mul_overflow(a, b, &product) && fits(product);
  if (kind == OpKind::Div || kind == OpKind::CeilDiv) return b != 0 && (b != -1 || fits(-a));
  if (kind == OpKind::Rem) return b != 0;
  if (kind == OpKind::Neg) return fits(-a);
  if (kind == OpKind::Abs) return a >= 0 || fits(-a);
  if (kind == OpKind::Shl) return fits(a * (Wide{1} << (right % width_of(primitive.result))));
  return kind != OpKind::Convert || fits(a);
}

}  // namespace safecuda::ir
