// Writes one thread's share of a tile operation. Equal expressions get one value as they are written, since a
// tile's registers have most of theirs in common.
#pragma once

#include <map>

#include "codegen/analysis/uses.h"
#include "codegen/interfaces/backend.h"
#include "codegen/layout/algebra.h"
#include "codegen/passes/scratch.h"

namespace safecuda::codegen {

// One thread's part of a tile.
struct Tile {
  Type type = Type::Void;
  Shape shape;
  Layout layout;
  Registers registers{};

  std::vector<Point> points() const { return points_of(layout.registers, shape.size()); }
};

// How many values of a type share a register when they are packed.
constexpr int per_word(Type type) {
  return type == Type::Bool || size_of(type) > 2 ? 1 : kRegisterBytes / size_of(type);
}

class ThreadCode final : public Builder {
 public:
  ThreadCode(const Lowering& lowering, const Builder& builder, const ThreadGroup& group,
             ScratchLedger& ledger, std::string purpose)
      : Builder(builder), lowering(lowering), group(group), ledger(ledger), purpose(std::move(purpose)) {}

  const Lowering& lowering;
  const ThreadGroup group;
  ScratchLedger& ledger;
  const std::string purpose;  // Names its scratch: "`sum`".

  OpId constant(Scalar value) override;
  OpId primitive(OpKind kind, Type type, Registers operands, Attribute attribute = {}) override;
  using Builder::within;
  void within(Region& region, const Fill& fill) override;

  bool is(OpId condition, bool value) const;
  OpId primitive_like(const Op& model);           // With its facts.
  OpId plus_exactly(OpId value, int64_t amount);  // The sum must fit.
  Registers shuffle(ShuffleKind kind, Registers values, OpId lane);
  // The value of the lane whose number differs in that bit.
  OpId across_lanes(OpId value, size_t bit) { return shuffle(ShuffleKind::Xor, {value}, i32(1 << bit))[0]; }

  OpId thread_offset(const Digits& threads, int axis);
  OpId digit_value(const Digits& threads, size_t digit);
  OpId is_first_copy(const Digits& threads);

  // Whether the thread's register at that point holds an element, and not padding: along one axis, and all.
  OpId is_inside(const Tile& tile, int axis, int offset);
  OpId is_inside(const Tile& tile, const Point& point);

  // Narrow values travel as words, so that they take fewer registers and a load's result need not be waited
  // for. `each` values go into a word; if that is 1, they stay as they are.
  Registers pack(Operands values, int each);
  Registers unpack(Operands words, Type type, int each);

  Registers load(const Access& first, int count, const AccessInfo& info = {}) {
    return lowering.backend.load(*this, first, count, info);
  }
  void store(const Access& first, Operands values, const AccessInfo& info = {}) {
    lowering.backend.store(*this, first, values, info);
  }
  // For a tile's store or scatter, atomic or not.
  void write(const Op& op, const Access& first, Operands values) {
    if (traits_of(op.kind).memory != Memory::Updates) return store(first, values, op.info<AccessInfo>());
    lowering.backend.update(*this, first, values, op.info<AccessInfo>());
  }

 private:
  struct ThreadOffset {
    Digits threads;
    int axis;
    OpId value;
  };

  OpId once(const Op& model, const std::function<OpId()>& make);
  OpId word_of(OpId value, int place) const;

  // What is visible here. Both lists are in the order of writing, so that a region's part can be dropped.
  std::map<ValueKey, OpId> values_;
  std::vector<ValueKey> written_;
  std::vector<ThreadOffset> offsets_;
};

// Takes the values at those places, and puts some there.
inline Registers pick(const Registers& values, std::span<const int> places) {
  return mapped(places, [&](int place) { return values[place]; });
}

inline void put(Registers& values, std::span<const int> places, const Registers& some) {
  for (size_t i = 0; i < some.size(); i++) values[places[i]] = some[i];
}

}  // namespace safecuda::codegen
