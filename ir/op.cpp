#include "ir/op.h"

#include <algorithm>
#include <array>

namespace safecuda::ir {

namespace {

template <typename Enum>
constexpr bool are_adjacent(std::initializer_list<Enum> run) {
  const auto breaks = [](Enum a, Enum b) { return static_cast<int>(b) != static_cast<int>(a) + 1; };
  return std::ranges::adjacent_find(run, breaks) == run.end();
}

// These runs of rows are tested as ranges, in the checker too. A new row must not fall inside one unnoticed.
using enum OpKind;
static_assert(are_adjacent({ThreadId, BlockId, BlockCount, BlockIndex, GridDim, Unknown, Add, Sub, Mul}));
static_assert(are_adjacent({And, Or, Xor}));
static_assert(are_adjacent({Eq, Ne, Lt, Le}));
static_assert(are_adjacent({Popcount, CountlZero, CountrZero, Math, Var}));
static_assert(are_adjacent({Buffer, State, Shared, Local, Scratch}));
static_assert(are_adjacent({Load, OpKind::Store, Atomic, Address}));
static_assert(are_adjacent({LoadTile, StoreTile, AtomicTile, Gather, Scatter}));
static_assert(are_adjacent({MathFunction::Copysign, MathFunction::Floor, MathFunction::Ceil,
                            MathFunction::Trunc, MathFunction::Round, MathFunction::Rint,
                            MathFunction::FastExp}));

}  // namespace

const OpTraits& traits_of(OpKind kind) {
  static const std::array table = {
#define OP(kind, name, effect, operands, regions, attribute) \
  OpTraits{name, Effect::effect, operands, regions, Attribute(std::in_place_type<attribute>).index()},
#include "ir/ops.def"
#undef OP
  };
  return table[static_cast<size_t>(kind)];
}

}  // namespace safecuda::ir
