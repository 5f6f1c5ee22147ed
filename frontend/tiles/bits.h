// Moves between numbers and their bits. None of these is a conversion that wraps, so what they give may go on
// to a tile's position.
#pragma once

#include "ir/build/builder.h"
#include "ir/evaluate/primitive.h"

namespace safecuda::frontend {

// As a U32, or a U64 if the value has 64 bits.
inline ir::OpId bits_of(ir::Builder& ir, ir::OpId value) {
  const ir::Type own = ir[value].type;
  const ir::Type word = ir::unsigned_like(own);
  if (own != word && own != ir::Type::Bool) value = ir.primitive(ir::OpKind::BitCast, word, {value});
  return ir.convert(value, std::max(word, ir::Type::U32));
}

// From the low bits of an unsigned integer.
inline ir::OpId from_bits(ir::Builder& ir, ir::OpId bits, ir::Type type) {
  const ir::Type word = ir::unsigned_like(type);
  if (ir::size_of(ir[bits].type) > ir::size_of(word))
    bits = ir.binary(ir::OpKind::And, bits, ir::max_of(word));
  bits = ir.convert(bits, word);
  return type == word ? bits : ir.primitive(ir::OpKind::BitCast, type, {bits});
}

inline ir::OpId float_constant(ir::Builder& ir, ir::Type type, double value) {
  return ir.constant(ir::float_scalar(type, value));
}

}  // namespace safecuda::frontend
