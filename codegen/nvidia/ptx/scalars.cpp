// The instructions on one thread's scalars that LLVM has no portable way to ask for.
#include <fmt/format.h>

#include "codegen/nvidia/ptx/ptx_emitter.h"

namespace safecuda::codegen::emit {

Value* PtxEmitter::library_math(MathFunction kind, Type type, llvm::ArrayRef<Value*> operands) {
  using enum MathFunction;
  Value* x = operands.front();
  const auto approximate = [&](const std::string& instruction, Value* operand) {
    return create_ptx(*this, AsmEffect::Pure, getFloatTy(), instruction + ".f32 $0, $1;", {operand});
  };
  if (kind == FastExp)
    return approximate("ex2.approx.ftz",
                       CreateFMul(x, llvm::ConstantFP::get(x->getType(), llvm::numbers::log2e)));
  if (kind == FastExp2) return approximate("ex2.approx.ftz", x);
  if (kind == FastLog2) return approximate("lg2.approx.ftz", x);
  if (kind == FastRcp) return approximate("rcp.approx.ftz", x);
  if (kind == FastRsqrt) return approximate("rsqrt.approx.ftz", x);
  if (kind == FastTanh) return approximate("tanh.approx", x);
  return call(fmt::format("__nv_{}{}", math_name(kind), type == Type::F32 ? "f" : ""), type_of(type),
              operands);
}

Value* PtxEmitter::convert_natively(Value* value, Type from, Type to) {
  // Only between these two does the instruction alone turn NaN into 0.
  if (from == Type::F32 && is_integer(to) && size_of(to) == 4 && !llvm::isa<llvm::Constant>(value)) {
    const std::string text = fmt::format("cvt.rzi.{}32.f32 $0, $1;", is_signed_integer(to) ? 's' : 'u');
    return create_ptx(*this, AsmEffect::Pure, getInt32Ty(), text, {value});
  }
  // sm_89 converts fp8 too, but only from PTX 8.1.
  if (target.capability < 90) return nullptr;
  if (from == Type::E4M3 && to == Type::F32) {
    Value* halves =
        create_ptx(*this, AsmEffect::Pure, getInt32Ty(), "cvt.rn.f16x2.e4m3x2 $0, $1;", {to_bits(value, 16)});
    return CreateFPExt(from_bits(halves, getHalfTy()), getFloatTy());
  }
  if (from != Type::F32 || (to != Type::E4M3 && to != Type::E5M2)) return nullptr;
  const std::string text =
      fmt::format("cvt.rn.satfinite.{}x2.f32 $0, $1, $1;", to == Type::E4M3 ? "e4m3" : "e5m2");
  return to_bits(create_ptx(*this, AsmEffect::Pure, getInt16Ty(), text, {value}), 8);
}

Value* PtxEmitter::to_float_toward_zero(Value* value, Type from) {
  const char kind = from == Type::F64 ? 'f' : is_signed_integer(from) ? 's' : 'u';
  return create_ptx(*this, AsmEffect::Pure, getFloatTy(),
                    fmt::format("cvt.rz.f32.{}{} $0, $1;", kind, 8 * size_of(from)), {value});
}

llvm::SyncScope::ID PtxEmitter::scope_of(unsigned space) {
  return getContext().getOrInsertSyncScopeID(space == kSharedSpace ? "block" : "device");
}

bool PtxEmitter::adds_atomically(Type narrow) const {
  return narrow == Type::F16 || (narrow == Type::BF16 && target.capability >= 90);
}

Value* PtxEmitter::swap_half_word(Value* address, Value* expected, Value* desired) {
  const bool is_shared = address->getType()->getPointerAddressSpace() == kSharedSpace;
  return create_ptx(
      *this, AsmEffect::Ordered, getInt16Ty(),
      is_shared ? "atom.cta.shared.cas.b16 $0, [$1], $2, $3;" : "atom.gpu.global.cas.b16 $0, [$1], $2, $3;",
      {CreatePtrToInt(address, getIntNTy(is_shared ? 32 : 64)), expected, desired});
}

}  // namespace safecuda::codegen::emit
