#include "ir/type.h"

#include <bit>
#include <cstring>

namespace safecuda::ir {

std::string_view name_of(Type type) {
  switch (type) {
    case Type::Void: return "void";
    case Type::Bool: return "bool";
    case Type::I8: return "int8_t";
    case Type::U8: return "uint8_t";
    case Type::I16: return "int16_t";
    case Type::U16: return "uint16_t";
    case Type::I32: return "int";
    case Type::U32: return "unsigned";
    case Type::I64: return "long";
    case Type::U64: return "uint64_t";
    case Type::E4M3: return "fp8_e4m3";
    case Type::E5M2: return "fp8_e5m2";
    case Type::F16: return "half";
    case Type::BF16: return "bfloat16";
    case Type::F32: return "float";
    case Type::F64: return "double";
  }
  return {};
}

Scalar integer_scalar(Type type, Wide value) {
  if (type == Type::Bool) return {type, value != 0 ? Bits{1} : Bits{0}};
  return {type, extend(static_cast<Bits>(value), width_of(type), is_signed_integer(type))};
}

Wide integer_value(Scalar scalar) {
  return scalar.type == Type::U64 ? Wide{scalar.bits} : Wide{static_cast<int64_t>(scalar.bits)};
}

static_assert(std::endian::native == std::endian::little, "a value is the first bytes of its Bits");

Scalar load_scalar(Type type, const void* from) {
  Bits bits = 0;
  std::memcpy(&bits, from, size_of(type));
  return is_float(type) ? Scalar{type, bits} : integer_scalar(type, bits);
}

void store_scalar(Scalar scalar, void* to) { std::memcpy(to, &scalar.bits, size_of(scalar.type)); }

}  // namespace safecuda::ir
