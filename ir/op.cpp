#include "ir/op.h"

#include <array>

namespace safecuda::ir {
namespace {

template <typename Info, size_t kIndex = 0>
constexpr size_t attribute_index() {
  if constexpr (std::is_same_v<Info, std::variant_alternative_t<kIndex, Attribute>>) {
    return kIndex;
  } else {
    return attribute_index<Info, kIndex + 1>();
  }
}

constexpr std::array kOpTable = {
#define OP(kind, name, op_class, stages, effect, memory, operands, regions, attribute) \
  OpTraits{name,           OpClass::op_class, Stages::stages, Effect::effect,          \
           Memory::memory, operands,          regions,        attribute_index<attribute>()},
#include "ir/ops.def"
};

}  // namespace

std::span<const OpTraits> op_table() { return kOpTable; }

std::string_view name_of(Stage stage) {
  constexpr std::array kNames = {"source", "checked", "tiles", "laid_out", "lowered"};
  return kNames.at(static_cast<size_t>(stage));
}

bool needs_threads(OpKind kind) {
  return is_of(kind, OpClass::Position) || effect_of(kind) == Effect::Collective || kind == OpKind::Shared ||
         kind == OpKind::State || kind == OpKind::Atomic || kind == OpKind::Address || kind == OpKind::Asm;
}

bool may_stand_in(OpKind kind, Stage stage) {
  switch (traits_of(kind).stages) {
    case Stages::All: return true;
    case Stages::Proof: return stage <= Stage::Checked;
    case Stages::High: return stage != Stage::Lowered;
    case Stages::LaidOut: return stage == Stage::LaidOut;
    case Stages::Low: return stage >= Stage::LaidOut;
  }
  return false;
}

}  // namespace safecuda::ir
