#include "ir/type.h"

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

}  // namespace safecuda::ir
