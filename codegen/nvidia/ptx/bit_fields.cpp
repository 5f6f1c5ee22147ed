#include "codegen/nvidia/ptx/bit_fields.h"

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/PatternMatch.h>

#include <optional>

namespace safecuda::codegen::emit {
namespace {

using llvm::Value;

constexpr unsigned kWordBits = 32;

unsigned bits_in(const Value* value) { return value->getType()->getScalarSizeInBits(); }

// The number `(some bits of a scalar or a vector ^ flipped) + addend`.
struct BitField {
  Value* source;
  unsigned position = 0;
  unsigned width = bits_in(source);
  uint64_t flipped = 0;
  int64_t addend = 0;

  bool is_plain() const { return flipped == 0 && addend == 0; }

  BitField part(unsigned from, unsigned count) const {
    return {source, position + from, std::min(count, width - from)};
  }

  BitField with_sign() const {
    const int64_t top = int64_t{1} << (width - 1);
    return {source, position, width, static_cast<uint64_t>(top), -top};
  }
};

BitField field_of(Value* value);

// What a value of at most 32 bits means as a signed or an unsigned number.
BitField number_of(Value* value, bool is_signed) {
  const unsigned bits = bits_in(value);
  const BitField field = field_of(value);
  const int64_t least = is_signed ? -(int64_t{1} << (bits - 1)) : 0;
  if (field.addend >= least && field.addend + (int64_t{1} << field.width) <= least + (int64_t{1} << bits))
    return field;
  const BitField whole = field.is_plain() ? field : BitField{value};
  return is_signed ? whole.with_sign() : whole;
}

// A field whose number has the same bits as such a value.
BitField field_of(Value* value) {
  using namespace llvm::PatternMatch;
  const unsigned bits = bits_in(value);
  Value* from = nullptr;
  uint64_t first = 0;
  const llvm::APInt* second = nullptr;
  if (match(value, m_ExtractElt(m_Value(from), m_ConstantInt(first))))
    return {from, static_cast<unsigned>(first) * bits};
  if (match(value, m_ZExtOrSExt(m_Value(from)))) return number_of(from, llvm::isa<llvm::SExtInst>(value));
  const auto plain = [](Value* whole) {
    const BitField field = field_of(whole);
    return field.is_plain() ? field : BitField{whole};
  };
  if (match(value, m_Trunc(m_Value(from))) && bits_in(from) <= kWordBits) return plain(from).part(0, bits);
  if (!match(value, m_BinOp(m_Value(from), m_APInt(second)))) return {value};

  const unsigned opcode = llvm::cast<llvm::Instruction>(value)->getOpcode();
  const auto count = static_cast<unsigned>(second->getZExtValue());
  if (opcode == llvm::Instruction::Add) {
    BitField sum = field_of(from);
    sum.addend += second->getSExtValue();
    return sum;
  }
  if (opcode == llvm::Instruction::AShr) {
    if (!match(from, m_Shl(m_Value(from), m_ConstantInt(first))))
      from = llvm::cast<llvm::User>(value)->getOperand(0);
    const BitField whole = plain(from);
    if (first > count || count >= bits || whole.width < bits - first) return {value};
    return whole.part(count - first, bits - count).with_sign();
  }
  BitField whole = plain(from);
  if (opcode == llvm::Instruction::And && second->isMask()) return whole.part(0, second->countr_one());
  if (opcode == llvm::Instruction::LShr && count < whole.width) return whole.part(count, bits);
  if (opcode != llvm::Instruction::Xor || second->getActiveBits() > whole.width) return {value};
  whole.flipped = count;
  return whole;
}

// That of the integer from which a float is converted, if it lies inside one word.
std::optional<BitField> converted_field(Value* value) {
  // The wider float holds such a small integer exactly.
  if (auto* narrowed = llvm::dyn_cast<llvm::FPTruncInst>(value)) value = narrowed->getOperand(0);
  if (!llvm::isa<llvm::SIToFPInst, llvm::UIToFPInst>(value)) return std::nullopt;
  Value* integer = llvm::cast<llvm::CastInst>(value)->getOperand(0);
  if (bits_in(integer) > kWordBits) return std::nullopt;
  const BitField field = number_of(integer, llvm::isa<llvm::SIToFPInst>(value));
  const uint64_t all = field.source->getType()->getPrimitiveSizeInBits();
  const bool is_in_word = field.position % kWordBits + field.width <= kWordBits;
  return is_in_word && (all < kWordBits || all % kWordBits == 0) ? std::optional(field) : std::nullopt;
}

Value* word_with(llvm::IRBuilder<>& builder, const BitField& field) {
  const auto all = static_cast<unsigned>(field.source->getType()->getPrimitiveSizeInBits());
  llvm::Type* word = builder.getInt32Ty();
  if (all <= kWordBits)
    return builder.CreateZExt(builder.CreateBitCast(field.source, builder.getIntNTy(all)), word);
  Value* words = builder.CreateBitCast(field.source, llvm::FixedVectorType::get(word, all / kWordBits));
  return builder.CreateExtractElement(words, field.position / kWordBits);
}

// A word with a field at the bottom of each half, and anything above them.
Value* side_by_side(llvm::IRBuilder<>& builder, const std::array<BitField, 2>& fields) {
  constexpr unsigned kByte = 8;
  // One choice of bytes then serves the fields that share them.
  const unsigned shift = fields[0].position % kByte;
  const bool shifts_last = fields[1].position % kByte == shift && shift + fields[0].width <= 2 * kByte;
  std::array<Value*, 3> operands{};
  unsigned selector = 0;
  for (unsigned half = 0; half < 2; half++) {
    const unsigned position = fields[half].position % kWordBits;
    operands[half] = word_with(builder, fields[half]);
    if (!shifts_last) operands[half] = builder.CreateLShr(operands[half], position % kByte);
    const unsigned byte = 4 * half + position / kByte;
    selector |= (byte | (byte + 1) % 8 << 4) << (kByte * half);
  }
  operands[2] = builder.getInt32(selector);
  return builder.CreateLShr(builder.CreateIntrinsic(llvm::Intrinsic::nvvm_prmt, {}, operands),
                            shifts_last ? shift : 0);
}

}  // namespace

Value* convert_fields(llvm::IRBuilder<>& builder, Value* low, Value* high) {
  const std::optional<BitField> first = converted_field(low);
  const std::optional<BitField> second = converted_field(high);
  const auto form = [](const BitField& field) {
    return std::tuple(field.width, field.flipped, field.addend);
  };
  llvm::Type* type = low->getType();
  const unsigned fraction = llvm::APFloat::semanticsPrecision(type->getFltSemantics()) - 1;
  const int64_t base = int64_t{1} << fraction;
  if (!first || !second || form(*first) != form(*second) || first->width > fraction ||
      std::abs(first->addend) > base)
    return nullptr;

  constexpr uint64_t kInBothHalves = 0x10001;
  const llvm::APFloat& power =
      llvm::cast<llvm::ConstantFP>(llvm::ConstantFP::get(type, static_cast<double>(base)))->getValue();
  Value* fields = builder.CreateAnd(side_by_side(builder, {*first, *second}),
                                    ((uint64_t{1} << first->width) - 1) * kInBothHalves);
  Value* raised =
      builder.CreateXor(fields, (power.bitcastToAPInt().getZExtValue() | first->flipped) * kInBothHalves);
  llvm::Type* pair = llvm::FixedVectorType::get(type, 2);
  return builder.CreateFSub(builder.CreateBitCast(raised, pair),
                            llvm::ConstantFP::get(pair, static_cast<double>(base - first->addend)));
}

}  // namespace safecuda::codegen::emit
