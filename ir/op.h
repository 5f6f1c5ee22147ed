// One operation of the ir.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ir/attributes.h"

namespace safecuda::ir {

enum class OpKind : uint8_t {
#define OP(kind, name, effect, operands, regions, attribute) kind,
#include "ir/ops.def"
#undef OP
};

enum class Effect : uint8_t {
  Pure,
  Declares,
  Reads,
  Writes,
  Control,
  Collective,  // Needs control that is uniform in the group that performs it.
  Marker,      // Speaks to the checker or the launcher, and does nothing on a device.
};

// A row of ir/ops.def.
struct OpTraits {
  std::string_view name;
  Effect effect;
  int operands;
  int regions;
  size_t attribute;  // An index into Attribute.
};

const OpTraits& traits_of(OpKind kind);

constexpr bool is_primitive(OpKind kind) { return kind >= OpKind::Add && kind <= OpKind::Math; }
constexpr bool is_access(OpKind kind) { return kind >= OpKind::Load && kind <= OpKind::Address; }
constexpr bool is_loop(OpKind kind) { return kind == OpKind::Loop || kind == OpKind::For; }
constexpr bool is_storage(OpKind kind) {
  return (kind >= OpKind::Buffer && kind <= OpKind::Scratch) || kind == OpKind::Slot || kind == OpKind::Part;
}
constexpr bool is_tile_access(OpKind kind) { return kind >= OpKind::LoadTile && kind <= OpKind::Scatter; }

using Region = std::vector<OpId>;

// Inclusive.
struct Range {
  int64_t low = 0;
  int64_t high = 0;
};

struct Op {
  OpKind kind = OpKind::Const;
  Type type = Type::Void;  // Of the result. A Var has its value's; storage and arrays have none.
  Span span;
  std::vector<OpId> operands{};
  Attribute attribute{};
  std::vector<Region> regions{};

  // What the checker learned, true wherever the operation runs.
  // An integer primitive's result is the mathematical one, with a divisor that is not zero. A For's step is
  // positive.
  bool exact = false;
  std::optional<Range> range{};

  Shape shape{};    // Of a tile, a variable that holds one, or a Box.
  Layout layout{};  // Of a tile or its variable, once lowering has chosen.

  bool is_tile() const { return !shape.empty() && kind != OpKind::Box; }

  template <typename Info>
  Info& info() {
    return std::get<Info>(attribute);
  }
  template <typename Info>
  const Info& info() const {
    return std::get<Info>(attribute);
  }
};

}  // namespace safecuda::ir
