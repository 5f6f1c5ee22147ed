// One operation of the ir.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ir/attributes.h"

namespace safecuda::ir {

enum class OpKind : uint8_t {
#define OP(kind, ...) kind,
#include "ir/ops.def"
};

// A row's place says nothing of it: ask for its class.
bool operator<(OpKind, OpKind) = delete;
bool operator<=(OpKind, OpKind) = delete;
bool operator>(OpKind, OpKind) = delete;
bool operator>=(OpKind, OpKind) = delete;

enum class OpClass : uint8_t {
  Input,     // A constant or a parameter.
  Position,  // Where the thread is in its grid.
  Symbolic,  // A value that only the checker needs.
  // The primitives, whose meaning is in ir/evaluate/primitive.h.
  Arithmetic,
  Bitwise,
  Comparison,
  Choice,
  Conversion,
  BitCount,
  Math,

  Variable,
  Storage,
  View,    // An Array in storage, or a Box in an Array.
  Access,  // To one element.
  Control,
  Order,     // A barrier, or a place for one.
  Exchange,  // Between the lanes of a warp.
  Latch,
  Obligation,
  Escape,
  Launch,
  BoxAccess,      // To each element of a Box.
  IndexedAccess,  // To those elements of a Box that tiles of offsets name.
  TileValue,      // Computes a tile, or takes one apart.
  TileMove,       // Rearranges a tile's elements.
  TilePart,       // Stands only in the region of a Map or a fold.
  Result,
  Ring,
  Machine,
};

// How far the compiler has come with a function.
enum class Stage : uint8_t {
  Source,   // As a front end made it. Nothing is proved, and it records no facts.
  Checked,  // Proved, with its barriers in place and its shared memory laid out.
  Tiles,    // Without what only the checker needed.
  LaidOut,  // Each tile has its layout.
  Lowered,  // Code for one thread.
};

std::string_view name_of(Stage stage);

// The stages in which an operation may stand.
enum class Stages : uint8_t {
  All,
  Proof,  // Source and Checked.
  High,   // All but Lowered.
  LaidOut,
  Low,  // LaidOut and Lowered.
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

// What an operation does to the memory among its operands: each Array, Box or storage. See ir/effects.h.
enum class Memory : uint8_t {
  None,
  Reads,
  Writes,
  Updates,  // Atomically.
  Copies,   // Writes the first, and reads the rest.
  Lends,    // To code that may do anything with it.
  Varies,   // As target/instructions.def says.
};

// A row of ir/ops.def.
struct OpTraits {
  std::string_view name;
  OpClass op_class;
  Stages stages;
  Effect effect;
  Memory memory;
  int operands;
  int regions;
  size_t attribute;  // An index into Attribute.
};

std::span<const OpTraits> op_table();  // By OpKind.
inline const OpTraits& traits_of(OpKind kind) { return op_table()[static_cast<size_t>(kind)]; }
inline OpClass class_of(OpKind kind) { return traits_of(kind).op_class; }
inline Effect effect_of(OpKind kind) { return traits_of(kind).effect; }

template <typename... Classes>
bool is_of(OpKind kind, Classes... classes) {
  const OpClass own = class_of(kind);
  return ((own == classes) || ...);
}

inline bool is_primitive(OpKind kind) {
  using enum OpClass;
  return is_of(kind, Arithmetic, Bitwise, Comparison, Choice, Conversion, BitCount, Math);
}
// A value that is the same wherever one thread computes it, and needs no operands.
inline bool is_given(OpKind kind) { return is_of(kind, OpClass::Input, OpClass::Position); }
inline bool is_access(OpKind kind) { return is_of(kind, OpClass::Access); }
inline bool is_storage(OpKind kind) { return is_of(kind, OpClass::Storage); }
inline bool is_tile_access(OpKind kind) { return is_of(kind, OpClass::BoxAccess, OpClass::IndexedAccess); }
// A group performs it on whole tiles.
inline bool is_tile_collective(OpKind kind) {
  return is_tile_access(kind) || is_of(kind, OpClass::TileValue, OpClass::TileMove);
}
constexpr bool is_loop(OpKind kind) { return kind == OpKind::Loop || kind == OpKind::For; }

bool needs_threads(OpKind kind);  // So a host function cannot run it.
bool may_stand_in(OpKind kind, Stage stage);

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

  // Of an operation with one operand, two, or one region. ir/operands.h names those of the others.
  OpId operand() const { return operands.at(0); }
  OpId left() const { return operands.at(0); }
  OpId right() const { return operands.at(1); }
  Region& body() { return regions.at(0); }
  const Region& body() const { return regions.at(0); }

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
