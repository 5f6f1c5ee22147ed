// The sizes and the numbers that addresses in shared memory are made of.
#pragma once

#include "base/numbers.h"
#include "codegen/passes/writer.h"

namespace safecuda::codegen {

// An extent or a stride of a shared array, which is always a constant.
inline int known_integer(const ir::Function& kernel, ir::OpId value) {
  return static_cast<int>(kernel[value].info<ir::Bits>());
}

// `number / unit % size`, of a number that is not negative.
inline ir::OpId digit_of(Writer& builder, ir::OpId number, int unit, int size) {
  if (size == 1) return builder.integer(ir::Type::I32, 0);
  const ir::OpId units = builder.binary(ir::OpKind::Div, builder.convert(number, ir::Type::U32), unit);
  return builder.convert(builder.binary(ir::OpKind::Rem, units, size), ir::Type::I32);
}

}  // namespace safecuda::codegen
