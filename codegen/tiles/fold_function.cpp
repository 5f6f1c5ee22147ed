#include "codegen/tiles/fold_function.h"

#include "ir/evaluate/primitive.h"

namespace safecuda::codegen {
namespace {

constexpr int kWordBits = 8 * kRegisterBytes;

int words_in(Type type) { return ceil_div(size_of(type), kRegisterBytes); }

// Between a type and the unsigned one of its size.
OpId with_same_bits(ThreadCode& code, OpId value, Type type) {
  if (!is_float(type) && !is_float(code[value].type)) return code.convert(value, type);
  return code.primitive(OpKind::BitCast, type, {value});
}

}  // namespace

FoldFunction::FoldFunction(ThreadCode& code, Op& fold)
    : code_(code),
      types_(mapped(fold.operands, [&](OpId member) { return code[member].type; })),
      sole_(sole_primitive(code.function(), fold)),
      function_(code, fold) {
  for (const Type type : types_) width_ += types_.size() == 1 ? 1 : words_in(type);
}

Tile FoldFunction::joined(const std::vector<Tile>& members) {
  const Tile& first = members.front();
  if (width_ == 1) return first;
  Tile tile{Type::U32, first.shape, first.layout, words_of(mapped(members, &Tile::registers))};
  tile.layout.registers.insert(tile.layout.registers.begin(),
                               {width_, static_cast<int>(tile.shape.size()), 1});
  tile.shape.push_back(width_);
  return tile;
}

std::vector<Tile> FoldFunction::parted(Tile tile) {
  if (width_ == 1) return {std::move(tile)};
  tile.shape.pop_back();
  std::erase_if(tile.layout.registers,
                [&](const Digit& digit) { return digit.axis == std::ssize(tile.shape); });
  std::vector<Tile> members;
  for (Registers& registers : members_of(tile.registers))
    members.push_back({types_[members.size()], tile.shape, tile.layout, std::move(registers)});
  return members;
}

Registers FoldFunction::call(const Registers& earlier, const Registers& later, const Registers& wanted) {
  const std::array sides = {members_of(earlier), members_of(later)};
  std::vector<Registers> elements;
  for (size_t m = 0; m < types_.size(); m++) {
    for (const std::vector<Registers>& side : sides) elements.push_back(side[m]);
  }
  Registers wanted_elements;
  for (size_t i = 0; i < wanted.size(); i += width_) wanted_elements.push_back(wanted[i]);
  return words_of(function_.call(elements, wanted_elements));
}

Registers FoldFunction::words_of(const std::vector<Registers>& members) {
  if (width_ == 1) return members.front();
  Registers words;
  for (size_t i = 0; i < members.front().size(); i++) {
    for (size_t m = 0; m < members.size(); m++) {
      const OpId bits = with_same_bits(code_, members[m][i], unsigned_like(types_[m]));
      words.push_back(code_.convert(bits, Type::U32));
      if (words_in(types_[m]) > 1)
        words.push_back(code_.convert(code_.binary(OpKind::Shr, bits, kWordBits), Type::U32));
    }
  }
  return words;
}

std::vector<Registers> FoldFunction::members_of(const Registers& words) {
  if (width_ == 1) return {words};
  std::vector<Registers> members(types_.size());
  for (auto word = words.begin(); word != words.end();) {
    for (size_t m = 0; m < members.size(); m++) {
      OpId bits = code_.convert(*word++, unsigned_like(types_[m]));
      if (words_in(types_[m]) > 1)
        bits = code_.either(bits, code_.binary(OpKind::Shl, code_.convert(*word++, Type::U64), kWordBits));
      members[m].push_back(with_same_bits(code_, bits, types_[m]));
    }
  }
  return members;
}

}  // namespace safecuda::codegen
