#include "codegen/tiles/low_bits.h"

#include <bit>

#include "codegen/analysis/boxes.h"

namespace safecuda::codegen {
namespace {

// No thread holds more neighbours, and all integer types have room for it.
constexpr int kLargestUnit = 16;
constexpr int kDeepestSum = 8;

// The unit is a power of two, so nothing here depends on whether a sum or a conversion wraps.
class LowBits {
 public:
  LowBits(ThreadCode& code, int unit) : code_(code), unit_(unit) {}

  // The value modulo the unit, if it is known and no sum carries out of those bits.
  std::optional<int> of(OpId value, int depth = kDeepestSum) const {
    if (const std::optional<Wide> known = code_.integer_of(value))
      return static_cast<int>(*known & (unit_ - 1));
    const Op& op = code_[value];
    if (depth > 0 && op.kind == OpKind::Add) {
      const std::optional<int> left = of(op.left(), depth - 1);
      if (!left) return std::nullopt;
      const std::optional<int> right = of(op.right(), depth - 1);
      return right && *left + *right < unit_ ? std::optional(*left + *right) : std::nullopt;
    }
    if (depth > 0 && keeps_them(op)) return of(op.operand(), depth - 1);
    return known_multiple(code_.function(), value) % unit_ == 0 ? std::optional(0) : std::nullopt;
  }

  // Of a value for which they are known.
  OpId without(OpId value, int depth = kDeepestSum) {
    const Op& op = code_[value];
    if (const std::optional<Wide> known = code_.integer_of(value))
      return code_.integer(op.type, *known & -unit_);
    if (depth == 0 || (op.kind != OpKind::Add && !keeps_them(op))) return value;
    return code_.primitive(op.kind, op.type,
                           mapped(op.operands, [&](OpId part) { return without(part, depth - 1); }));
  }

 private:
  bool keeps_them(const Op& op) const {
    return is_of(op.kind, OpClass::Conversion) && is_integer(code_[op.operand()].type);
  }

  ThreadCode& code_;
  int unit_;
};

}  // namespace

void share_low_bits(ThreadCode& code, const Op& op, const Registers& values, Registers& results) {
  const std::optional<Wide> amount = is_integer(op.type) ? code.integer_of(op.right()) : std::nullopt;
  if (!amount || *amount <= 0 || *amount >= kLargestUnit) return;
  const auto number = static_cast<unsigned>(*amount);
  const int unit =
      1 << (op.kind == OpKind::Shr ? static_cast<int>(number) : static_cast<int>(std::bit_width(number)));
  if (unit > kLargestUnit) return;
  LowBits bits(code, unit);
  std::vector<int> lows;
  for (const OpId value : values) {
    const std::optional<int> low = bits.of(value);
    if (!low) return;
    lows.push_back(*low);
  }
  if (std::ranges::all_of(lows, [](int low) { return low == 0; })) return;
  for (size_t i = 0; i < values.size(); i++) {
    results[i] = op.kind == OpKind::And ? code.integer(op.type, lows[i] & *amount)
                                        : code.binary(OpKind::Shr, bits.without(values[i]), *amount);
  }
}

}  // namespace safecuda::codegen
