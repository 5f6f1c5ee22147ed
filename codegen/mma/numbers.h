// Short forms for the I32 arithmetic of addresses.
#pragma once

#include "ir/builder.h"

namespace safecuda::codegen {

constexpr int64_t round_up(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }

// An extent or a stride of a shared array, which is always a constant.
inline int known_integer(const ir::Function& kernel, ir::OpId value) {
  return static_cast<int>(kernel[value].info<ir::Bits>());
}

inline ir::OpId with_constant(ir::Builder& builder, ir::OpKind kind, ir::OpId value, int64_t constant) {
  return builder.binary(kind, value, builder.integer(builder.function()[value].type, constant));
}

inline ir::OpId plus(ir::Builder& builder, ir::OpId value, int64_t constant) {
  return with_constant(builder, ir::OpKind::Add, value, constant);
}

inline ir::OpId times(ir::Builder& builder, ir::OpId value, int64_t constant) {
  return with_constant(builder, ir::OpKind::Mul, value, constant);
}

// `number / unit % size`, of a number that is not negative.
inline ir::OpId digit_of(ir::Builder& builder, ir::OpId number, int unit, int size) {
  if (size == 1) return builder.integer(ir::Type::I32, 0);
  const ir::OpId units =
      with_constant(builder, ir::OpKind::Div, builder.convert(number, ir::Type::U32), unit);
  return builder.convert(with_constant(builder, ir::OpKind::Rem, units, size), ir::Type::I32);
}

}  // namespace safecuda::codegen
