#include "checker/trace/bit_counts.h"

#include "checker/logic/rewrite.h"

namespace safecuda::checker {
namespace {

constexpr Wide kLongestSpelledWord = 0xffff;
constexpr Wide kMaskBits = 32;
constexpr Interval kMasks = Interval::of(ir::Type::U32);

// The ways to keep the bits of a word on one side of a cut.
enum class Part : uint8_t { Below, BelowShifted, BelowInverted, Above, AboveShifted };

Term part_of(Terms& t, Term word, Part part, Wide cut) {
  const Wide power = Wide{1} << cut;
  switch (part) {
    case Part::Below: return t.mod(word, power);
    case Part::BelowShifted:
      return t.wrap(Kind::Wrap, t.scale(word, (kMasks.high + 1) / power), ir::Type::U32);
    case Part::BelowInverted: return t.mod(t.sub(t.constant(kMasks.high), word), power);
    case Part::Above: return t.scale(t.div(word, power), power);
    case Part::AboveShifted: break;
  }
  return t.div(word, power);
}

}  // namespace

Term BitCounts::bit(Term word, Term index) {
  if (!bit_) bit_ = t_.declare({Role::Opaque, {0, 1}});
  return t_.apply(bit_, {word, index});
}

Term BitCounts::ones_below(Term word, Term index) {
  if (ones_below_) return t_.apply(ones_below_, {word, index});
  ones_below_ = t_.declare({Role::Opaque, {0, kMaskBits}});
  const auto any_count = [&] {
    const Term any_word = t_.symbol({Role::Iteration, kMasks});
    return ones_below(any_word, t_.symbol({Role::Iteration, {0, kMaskBits}}));
  };
  // It grows by the bit at the first index, and by 0 or 1 at each other.
  const auto grows = [&](Term early, Term late) {
    const std::vector<Term>& from = t_[early].args;
    const std::vector<Term>& to = t_[late].args;
    const Term rest = t_.sub(t_.sub(late, early), bit(from[0], from[1]));
    return t_.implies(t_.all({t_.eq(from[0], to[0]), t_.lt(from[1], to[1])}),
                      t_.all({t_.not_negative(rest), t_.lt(rest, t_.sub(to[1], from[1]))}));
  };
  const std::vector<Term> two{any_count(), any_count()};
  t_.state({two, t_.all({grows(two[0], two[1]), grows(two[1], two[0])})});
  return ones_below(word, index);
}

BitCounts::Count BitCounts::count(ir::OpKind kind, Wide width, Term operand) {
  const Term word = t_.mod(operand, Wide{1} << width);
  const bool is_short = t_.range(word).high <= kLongestSpelledWord || kind == ir::OpKind::CountlZero;
  if (t_[word].tabular || (is_short && !t_.has(word, kData | kPlaceholder)))
    return {spelled_out(kind, width, word), t_.boolean(true)};
  const Term value = unknown(kind, width, word);
  if (kind != ir::OpKind::Popcount) return {value, t_.any({t_.zero(word), t_.lt(value, t_.constant(width))})};
  Term table = word;
  while (t_[table].kind != Kind::Table && t_[table].args.size() == 1) table = t_[table].args[0];
  for (const Term whole : applications(t_, word, t_[table].kind == Kind::Table ? kData : 0)) {
    if (const auto part = ones_in_part(word, whole, t_[table].args[0])) return *part;
  }
  return {value, t_.boolean(true)};
}

Term BitCounts::spelled_out(ir::OpKind kind, Wide width, Term word) {
  std::vector<Term> flags;
  for (Wide power = 1; power <= t_.range(word).high; power *= 2) {
    flags.push_back(kind == ir::OpKind::Popcount     ? t_.mod(t_.div(word, power), 2)
                    : kind == ir::OpKind::CountlZero ? t_.flag(t_.le(t_.constant(power), word))
                                                     : t_.flag(t_.zero(t_.mod(word, 2 * power))));
  }
  if (kind == ir::OpKind::CountlZero) return t_.sub(t_.constant(width), t_.total(flags));
  return kind == ir::OpKind::Popcount ? t_.total(flags)
                                      : t_.choice(t_.zero(word), t_.constant(width), t_.total(flags));
}

Term BitCounts::unknown(ir::OpKind kind, Wide width, Term word) {
  const auto [known, is_new] = functions_.try_emplace({static_cast<int>(kind), width});
  if (is_new) known->second = t_.declare({Role::Opaque, {0, width}});
  return t_.apply(known->second, {word});
}

// Nothing, unless for each value of the index the part is the word on one side of a cut that moves with it.
std::optional<BitCounts::Count> BitCounts::ones_in_part(Term part, Term word, Term index) {
  if (!t_.range(word).within(kMasks) || !t_.range(index).within({0, kMaskBits - 1})) return std::nullopt;
  for (const auto& [slope, offset] : {std::pair{1, 0}, {1, 1}, {-1, 32}, {-1, 31}}) {
    using enum Part;
    std::vector ways{Below, BelowShifted, BelowInverted, Above, AboveShifted};
    for (Wide i = t_.range(index).low; i <= t_.range(index).high && !ways.empty(); i++) {
      Rewriter fixed(t_, t_[index].traits);
      fixed.replace(word, word);
      fixed.replace(index, t_.constant(i));
      const Wide place = slope * i + offset;
      std::erase_if(ways, [&](Part way) { return fixed(part) != part_of(t_, word, way, place); });
    }
    if (ways.empty()) continue;
    // A cut after the thread's own bit is that bit, and the cut before it.
    const Term cut = t_.add(t_.scale(index, slope), offset);
    const bool is_inclusive = t_.polynomial(cut).constant == 1 && t_.range(cut).low >= 1;
    const Term own = is_inclusive ? t_.add(cut, -1) : cut;
    const Term before = ones_below(word, own);
    const Term through = t_.add(before, bit(word, own));
    const Term below = is_inclusive ? through : before;
    const Term all = unknown(ir::OpKind::Popcount, kMaskBits, word);
    const Term after = t_.max(t_.sub(t_.constant(kMaskBits - 1), own), t_.constant(0));
    return Count{ways[0] < BelowInverted ? below : t_.sub(ways[0] == BelowInverted ? cut : all, below),
                 t_.all({t_.le(before, own), t_.le(through, all), t_.le(all, t_.add(through, after))})};
  }
  return std::nullopt;
}

}  // namespace safecuda::checker
