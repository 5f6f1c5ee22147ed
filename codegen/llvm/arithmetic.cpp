// The primitives, with the meaning that ir/evaluate/primitive.h gives them. LLVM leaves their corners
// undefined.
#include <fmt/format.h>

#include "base/error.h"
#include "codegen/analysis/integers.h"
#include "codegen/llvm/emitter.h"
#include "codegen/llvm/pin_floats.h"
#include "ir/text/spelling.h"

namespace safecuda::codegen::emit {
namespace {

// A primitive with its operands, and what is known of them.
struct Operation {
  OpKind kind;
  Type type;  // Of the operands.
  Value* left;
  Value* right;  // The same as `left`, if there is one operand.
  bool exact = false;
  bool left_non_negative = false;
  bool right_non_negative = false;

  bool is_unsigned() const { return !is_signed_integer(type) || (left_non_negative && right_non_negative); }
};

[[noreturn]] void refuse(const Operation& op) {
  throw InternalError(fmt::format("`{}` has no meaning on {}", traits_of(op.kind).name, name_of(op.type)));
}

Value* number(Value* like, int64_t value) { return llvm::ConstantInt::getSigned(like->getType(), value); }

// The divisor is not 0, nor -1 if the dividend may be the least integer.
Value* divide_plainly(Emitter& e, const Operation& op, Value* divisor) {
  const auto quotient = [&] {
    return op.is_unsigned() ? e.CreateUDiv(op.left, divisor) : e.CreateSDiv(op.left, divisor);
  };
  if (op.kind == OpKind::Div) return quotient();
  Value* rest = op.is_unsigned() ? e.CreateURem(op.left, divisor) : e.CreateSRem(op.left, divisor);
  if (op.kind == OpKind::Rem) return rest;
  Value* rounded_down = e.CreateIsNotNull(rest);
  if (!op.is_unsigned())
    rounded_down = e.CreateAnd(rounded_down, e.CreateIsNotNeg(e.CreateXor(rest, divisor)));
  return e.CreateAdd(quotient(), e.CreateZExt(rounded_down, divisor->getType()));
}

Value* divide(Emitter& e, const Operation& op) {
  const bool may_overflow = is_signed_integer(op.type) && !op.left_non_negative && !op.right_non_negative &&
                            (!op.exact || op.kind == OpKind::Rem);
  Value* by_zero = op.exact ? e.getFalse() : e.CreateIsNull(op.right);
  Value* by_minus_one = may_overflow ? e.CreateICmpEQ(op.right, number(op.right, -1)) : e.getFalse();
  Value* result =
      divide_plainly(e, op, e.CreateSelect(e.CreateOr(by_zero, by_minus_one), number(op.right, 1), op.right));
  if (op.kind == OpKind::Rem) return result;
  return e.CreateSelect(by_zero, number(result, 0),
                        e.CreateSelect(by_minus_one, e.CreateNeg(result), result));
}

Value* shift_count(Emitter& e, const Operation& op) {
  return e.CreateAnd(op.right, 8 * size_of(op.type) - 1);
}

Value* count_bits(Emitter& e, const Operation& op) {
  namespace id = llvm::Intrinsic;
  Value* count = op.kind == OpKind::Popcount
                     ? e.CreateUnaryIntrinsic(id::ctpop, op.left)
                     : e.CreateBinaryIntrinsic(op.kind == OpKind::CountlZero ? id::ctlz : id::cttz, op.left,
                                               e.getFalse());
  return e.CreateZExtOrTrunc(count, e.getInt32Ty());
}

Value* on_integers(Emitter& e, const Operation& op) {
  namespace id = llvm::Intrinsic;
  const OpKind kind = op.kind;
  Value* a = op.left;
  Value* b = op.right;
  const bool is_signed = is_signed_integer(op.type);
  const bool nsw = op.exact && is_signed;
  const bool nuw = op.exact && op.is_unsigned();
  if (kind == OpKind::Add) return e.CreateAdd(a, b, "", nuw, nsw);
  if (kind == OpKind::Sub) return e.CreateSub(a, b, "", op.exact && !is_signed, nsw);
  if (kind == OpKind::Mul) return e.CreateMul(a, b, "", nuw, nsw);
  if (kind == OpKind::Div || kind == OpKind::Rem || kind == OpKind::CeilDiv) return divide(e, op);
  if (kind == OpKind::Min) return e.CreateBinaryIntrinsic(is_signed ? id::smin : id::umin, a, b);
  if (kind == OpKind::Max) return e.CreateBinaryIntrinsic(is_signed ? id::smax : id::umax, a, b);
  if (kind == OpKind::Neg) return e.CreateSub(number(a, 0), a, "", false, nsw);
  if (kind == OpKind::Abs) return is_signed ? e.CreateBinaryIntrinsic(id::abs, a, e.getFalse()) : a;
  if (kind == OpKind::And) return e.CreateAnd(a, b);
  if (kind == OpKind::Or) return e.CreateOr(a, b);
  if (kind == OpKind::Xor) return e.CreateXor(a, b);
  if (kind == OpKind::Not) return e.CreateNot(a);
  if (kind == OpKind::Shl) return e.CreateShl(a, shift_count(e, op), "", nuw, nsw);
  if (kind == OpKind::Shr)
    return op.is_unsigned() ? e.CreateLShr(a, shift_count(e, op)) : e.CreateAShr(a, shift_count(e, op));
  if (kind == OpKind::Eq) return e.CreateICmpEQ(a, b);
  if (kind == OpKind::Ne) return e.CreateICmpNE(a, b);
  if (kind == OpKind::Lt) return is_signed ? e.CreateICmpSLT(a, b) : e.CreateICmpULT(a, b);
  if (kind == OpKind::Le) return is_signed ? e.CreateICmpSLE(a, b) : e.CreateICmpULE(a, b);
  if (is_of(kind, OpClass::BitCount)) return count_bits(e, op);
  refuse(op);
}

// Only a `float` has one NaN. The front end has settled the others wherever their bits can be seen.
Value* arithmetic_operand(Emitter& e, Value* value) {
  return value->getType()->isFloatTy() && !is_ordinary(value) ? pin(e, value) : value;
}

// With no flag that allows it, neither LLVM nor an assembler fuses or reorders these.
Value* on_floats(Emitter& e, const Operation& op) {
  namespace id = llvm::Intrinsic;
  const OpKind kind = op.kind;
  Value* a = op.left;
  Value* b = op.right;
  const auto rounded = [&](llvm::Instruction::BinaryOps opcode) {
    Value* left = arithmetic_operand(e, a);
    return e.CreateBinOp(opcode, left, arithmetic_operand(e, b));
  };
  if (kind == OpKind::Add) return rounded(llvm::Instruction::FAdd);
  if (kind == OpKind::Sub) return rounded(llvm::Instruction::FSub);
  if (kind == OpKind::Mul) return rounded(llvm::Instruction::FMul);
  if (kind == OpKind::Div) return rounded(llvm::Instruction::FDiv);
  if (kind == OpKind::Min) return e.CreateBinaryIntrinsic(id::minimumnum, a, b);
  if (kind == OpKind::Max) return e.CreateBinaryIntrinsic(id::maximumnum, a, b);
  if (kind == OpKind::Neg) return e.CreateFNeg(pin(e, a));
  if (kind == OpKind::Abs) return e.CreateUnaryIntrinsic(id::fabs, pin(e, a));
  if (kind == OpKind::Eq) return e.CreateFCmpOEQ(a, b);
  if (kind == OpKind::Ne) return e.CreateFCmpUNE(a, b);
  if (kind == OpKind::Lt) return e.CreateFCmpOLT(a, b);
  if (kind == OpKind::Le) return e.CreateFCmpOLE(a, b);
  refuse(op);
}

// A float has more than twice the digits, so rounding twice gives the same as rounding once.
Value* on_fp8(Emitter& e, const Operation& op) {
  if (op.kind == OpKind::Neg) return e.CreateXor(op.left, 0x80);
  if (op.kind == OpKind::Abs) return e.CreateAnd(op.left, 0x7f);
  const auto widen = [&](Value* value) { return convert(e, value, op.type, Type::F32); };
  Value* result = on_floats(e, {op.kind, Type::F32, widen(op.left), widen(op.right)});
  return result->getType()->isFloatTy() ? convert(e, result, Type::F32, op.type) : result;
}

Value* compute(Emitter& e, const Operation& op) {
  if (!is_float(op.type)) return on_integers(e, op);
  return size_of(op.type) == 1 ? on_fp8(e, op) : on_floats(e, op);
}

Value* emit_math(Emitter& e, const Op& op) {
  const auto function = op.info<MathFunction>();
  Values operands = e.values_of(op.operands);
  if (function == MathFunction::Fma) {
    for (Value*& operand : operands) operand = arithmetic_operand(e, operand);
  }
  if (function == MathFunction::Sqrt || function == MathFunction::Copysign)
    operands.front() = pin(e, operands.front());

  // These are instructions that round correctly, which a library's square root may not.
  constexpr std::array kNative = {MathFunction::Fma,   MathFunction::Sqrt, MathFunction::Copysign,
                                  MathFunction::Floor, MathFunction::Ceil, MathFunction::Trunc,
                                  MathFunction::Rint};
  if (!llvm::is_contained(kNative, function)) return e.library_math(function, op.type, operands);
  const std::string name = fmt::format("llvm.{}.{}f{}", math_name(function), op.type == Type::BF16 ? "b" : "",
                                       8 * size_of(op.type));
  return e.call(name, e.type_of(op.type), operands);
}

}  // namespace

const char* math_name(MathFunction function) {
  return text::words_of(function).at(static_cast<size_t>(function));
}

Value* emit_primitive(Emitter& e, const Op& op) {
  const OpId left = op.operands.front();
  const OpId right = op.operands.back();
  const Type type = e.kernel[left].type;
  if (op.kind == OpKind::Select)
    return e.CreateSelect(e.value(left), e.value(select_parts(op).then), e.value(right));
  if (op.kind == OpKind::Convert) return convert(e, e.value(left), type, op.type);
  if (op.kind == OpKind::BitCast) {
    // LLVM makes a negation of a flipped sign bit, and that must be exact too.
    Value* operand = e.value(left);
    return e.CreateBitCast(operand->getType()->isFloatingPointTy() ? pin(e, operand) : operand,
                           e.type_of(op.type));
  }
  if (op.kind == OpKind::Math) return emit_math(e, op);
  return compute(e, {op.kind, type, e.value(left), e.value(right), op.exact, is_non_negative(e.kernel, left),
                     is_non_negative(e.kernel, right)});
}

Value* combine(Emitter& e, OpKind kind, Type type, Value* left, Value* right) {
  return compute(e, {kind, type, left, right});
}

}  // namespace safecuda::codegen::emit
