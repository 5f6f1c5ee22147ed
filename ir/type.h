// The types of ir values. Structs never reach the ir: the front end splits them into their scalars.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace safecuda::ir {

enum class Type : uint8_t {
#define TYPE(kind, ...) kind,
#include "ir/types.def"
};

// Holds every value of every integer type, and the sum or difference of any two.
using Wide = __int128;

constexpr bool is_integer(Type type) { return type >= Type::I8 && type <= Type::U64; }
constexpr bool is_float(Type type) { return type >= Type::E4M3; }
constexpr bool is_signed_integer(Type type) {
  return type == Type::I8 || type == Type::I16 || type == Type::I32 || type == Type::I64;
}

inline constexpr std::array kTypeSizes = {
#define TYPE(kind, name, bytes) bytes,
#include "ir/types.def"
};
constexpr int size_of(Type type) { return kTypeSizes[static_cast<size_t>(type)]; }

// The range of an integer type or of Bool.
constexpr Wide min_of(Type type) {
  return is_signed_integer(type) ? -(Wide{1} << (8 * size_of(type) - 1)) : 0;
}
constexpr Wide max_of(Type type) {
  return type == Type::Bool ? 1 : min_of(type) + (Wide{1} << (8 * size_of(type))) - 1;
}

// As the language spells it: "int", "uint8_t", "bfloat16".
std::string_view name_of(Type type);
Type type_named(std::string_view name);  // Void for any other name.

// A value of any type in 64 bits: a signed integer is sign-extended, and all else is zero-extended.
using Bits = uint64_t;

struct Scalar {
  Type type = Type::Void;
  Bits bits = 0;

  bool operator==(const Scalar&) const = default;
};

constexpr int width_of(Type type) { return type == Type::Bool ? 1 : 8 * size_of(type); }

// Keeps the low bits, and extends them as Bits asks.
constexpr Bits extend(Bits bits, int width, bool is_signed) {
  const Bits high = bits << (64 - width);
  return is_signed ? static_cast<Bits>(static_cast<int64_t>(high) >> (64 - width)) : high >> (64 - width);
}

Scalar integer_scalar(Type type, Wide value);  // Of an integer type, where it wraps, or of Bool.
Wide integer_value(Scalar scalar);

Scalar load_scalar(Type type, const void* from);
void store_scalar(Scalar scalar, void* to);

}  // namespace safecuda::ir
