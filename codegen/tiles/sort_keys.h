// Numbers the values of a type in the order that `sort` gives them, one to one.
#pragma once

#include <bit>
#include <limits>

#include "codegen/tiles/thread_code.h"
#include "ir/primitive.h"

namespace safecuda::codegen {

class SortKeys {
 public:
  SortKeys(ThreadCode& code, ir::Type type) : code_(code), type_(type) {
    constexpr std::array kUnsigned{ir::Type::U8, ir::Type::U16, ir::Type::U32, ir::Type::U64};
    bits_ = kUnsigned.at(std::countr_zero(static_cast<unsigned>(size_of(type))));
  }

  ir::Type type() const { return bits_ == ir::Type::U64 ? ir::Type::U64 : ir::Type::U32; }

  ir::OpId key_of(ir::OpId value) const {
    if (!is_float(type_)) return code_.convert(flip_integer(code_.convert(value, bits_)), type());
    const ir::OpId bits = code_.unary(ir::OpKind::BitCast, bits_, value);
    return code_.convert(code_.binary(ir::OpKind::Sub, flip_float(bits, has_sign(bits)), negative_nans()),
                         type());
  }

  ir::OpId value_of(ir::OpId key) const {
    if (!is_float(type_)) return code_.convert(flip_integer(code_.convert(key, bits_)), type_);
    const ir::OpId flipped = code_.binary(ir::OpKind::Add, code_.convert(key, bits_), negative_nans());
    return code_.unary(ir::OpKind::BitCast, type_,
                       flip_float(flipped, code_.unary(ir::OpKind::Not, ir::Type::Bool, has_sign(flipped))));
  }

 private:
  ir::OpId sign() const { return code_.integer(bits_, max_of(bits_) / 2 + 1); }
  ir::OpId has_sign(ir::OpId bits) const { return code_.binary(ir::OpKind::Le, sign(), bits); }
  ir::OpId flip_integer(ir::OpId bits) const {
    return is_signed_integer(type_) ? code_.binary(ir::OpKind::Xor, bits, sign()) : bits;
  }

  ir::OpId flip_float(ir::OpId bits, ir::OpId is_negative) const {
    return code_.binary(ir::OpKind::Xor, bits,
                        code_.select(is_negative, code_.integer(bits_, max_of(bits_)), sign()));
  }

  // They would come first. Taking their number away wraps them around to the end.
  ir::OpId negative_nans() const {
    const ir::Bits lowest = ir::float_scalar(type_, -std::numeric_limits<double>::infinity()).bits;
    // A conversion to E5M2 stops one short of its infinity.
    return code_.integer(bits_, max_of(bits_) - lowest - (type_ == ir::Type::E5M2 ? 1 : 0));
  }

  ThreadCode& code_;
  ir::Type type_;
  ir::Type bits_;
};

}  // namespace safecuda::codegen
