// Conversions between scalar types. Each rounds once, to nearest even, on every target.
#include <cmath>

#include "codegen/llvm/emitter.h"
#include "codegen/llvm/pin_floats.h"

namespace safecuda::codegen::emit {
namespace {

constexpr int kFloatFractionBits = 23;
constexpr int kFloatBias = 127;
constexpr uint8_t kFp8Nan = 0x7f;
constexpr uint8_t kFp8Sign = 0x80;

struct Fp8Format {
  int fraction_bits;
  int bias;
  double largest;
};

Fp8Format format_of(Type type) { return type == Type::E4M3 ? Fp8Format{3, 7, 448} : Fp8Format{2, 15, 57344}; }

Value* real(Emitter& e, double value) { return llvm::ConstantFP::get(e.getFloatTy(), value); }

Value* fp8_to_float(Emitter& e, Value* value, Type from) {
  const auto as_half = [&](Value* bits) {
    return e.CreateFPExt(e.from_bits(bits, e.getHalfTy()), e.getFloatTy());
  };
  Value* bits = e.to_bits(value, 16);
  if (from == Type::E5M2) return as_half(e.CreateShl(bits, 8));
  // Set in a half's low exponent bits, the magnitude is too small by the difference of the biases.
  Value* magnitude = e.CreateAnd(bits, kFp8Nan);
  Value* half = e.CreateOr(e.CreateShl(magnitude, 7), e.CreateShl(e.CreateAnd(bits, kFp8Sign), 8));
  return e.CreateSelect(e.CreateICmpEQ(magnitude, e.getInt16(kFp8Nan)), real(e, NAN),
                        e.CreateFMul(as_half(half), real(e, 256)));
}

Value* float_to_fp8(Emitter& e, Value* value, const Fp8Format& format) {
  Value* magnitude =
      e.CreateMinNum(e.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, value), real(e, format.largest));
  Value* bits = e.to_bits(magnitude, 32);
  const int dropped = kFloatFractionBits - format.fraction_bits;
  Value* nudge =
      e.CreateAdd(e.getInt32((1 << (dropped - 1)) - 1), e.CreateAnd(e.CreateLShr(bits, dropped), 1));
  Value* normal = e.CreateSub(e.CreateLShr(e.CreateAdd(bits, nudge), dropped),
                              e.getInt32((kFloatBias - format.bias) << format.fraction_bits));
  // The last place of this float is worth the least subnormal, so adding it rounds and leaves the code.
  Value* subnormal =
      e.to_bits(e.CreateFAdd(magnitude, real(e, std::ldexp(1, 1 - format.bias + dropped))), 32);
  Value* is_subnormal = e.CreateFCmpOLT(magnitude, real(e, std::ldexp(1, 1 - format.bias)));
  Value* code = e.to_bits(e.CreateSelect(is_subnormal, subnormal, normal), 8);
  Value* sign = e.CreateAnd(e.to_bits(e.CreateLShr(e.to_bits(value, 32), 24), 8), kFp8Sign);
  return e.CreateSelect(e.CreateFCmpUNO(value, value), e.getInt8(kFp8Nan), e.CreateOr(code, sign));
}

// Rounds toward zero and sets the last bit if any was lost, so that rounding again to a narrower type gives
// the same as rounding once.
Value* to_float_rounded_to_odd(Emitter& e, Value* value, Type from) {
  if (size_of(from) <= 2) return convert(e, value, from, Type::F32);
  const bool is_signed = is_signed_integer(from);
  Value* cut = e.to_float_toward_zero(value, from);
  Value* lost = from == Type::F64 ? e.CreateFCmpONE(e.CreateFPExt(cut, value->getType()), value)
                                  : e.CreateICmpNE(is_signed ? e.CreateFPToSI(cut, value->getType())
                                                             : e.CreateFPToUI(cut, value->getType()),
                                                   value);
  Value* odd = e.from_bits(e.CreateOr(e.to_bits(cut, 32), e.to_bits(lost, 32)), e.getFloatTy());
  if (from == Type::F64) return odd;
  // A float holds a small integer exactly. Where its range is known, as of a few bits, only this side is
  // left.
  Value* limit = llvm::ConstantInt::get(value->getType(), 1 << kFloatFractionBits);
  Value* is_small = is_signed ? e.CreateICmpULT(e.CreateAdd(value, limit), e.CreateShl(limit, 1))
                              : e.CreateICmpULT(value, limit);
  return e.CreateSelect(is_small, convert(e, value, from, Type::F32), odd);
}

// From a float or a double.
Value* to_integer(Emitter& e, Value* value, Type to) {
  if (to == Type::Bool) return e.CreateFCmpUNE(value, llvm::ConstantFP::get(value->getType(), 0));
  const auto id = is_signed_integer(to) ? llvm::Intrinsic::fptosi_sat : llvm::Intrinsic::fptoui_sat;
  return e.CreateIntrinsic(id, {e.type_of(to), value->getType()}, {value});
}

}  // namespace

Value* convert(Emitter& e, Value* value, Type from, Type to) {
  if (from == to) return value;
  if (Value* result = e.convert_natively(value, from, to)) return result;
  llvm::Type* type = e.type_of(to);
  if (is_float(from) && size_of(from) <= 2) {
    if (to != Type::F32) return convert(e, convert(e, value, from, Type::F32), Type::F32, to);
    return size_of(from) == 1 ? fp8_to_float(e, value, from) : e.CreateFPExt(value, type);
  }
  if (is_float(to) && size_of(to) <= 2) {
    if (from != Type::F32) return convert(e, to_float_rounded_to_odd(e, value, from), Type::F32, to);
    return size_of(to) == 1 ? float_to_fp8(e, value, format_of(to)) : e.CreateFPTrunc(pin(e, value), type);
  }
  if (is_float(from)) return is_float(to) ? e.CreateFPCast(value, type) : to_integer(e, value, to);
  if (is_float(to))
    return is_signed_integer(from) ? e.CreateSIToFP(value, type) : e.CreateUIToFP(value, type);
  return to == Type::Bool ? e.CreateIsNotNull(value) : e.CreateIntCast(value, type, is_signed_integer(from));
}

}  // namespace safecuda::codegen::emit
