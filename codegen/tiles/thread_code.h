// Writes one thread's share of a tile operation. Equal expressions get one value as they are written, since a
// tile's registers have most of theirs in common.
#pragma once

#include <array>
#include <map>

#include "codegen/tiles/layouts.h"

namespace safecuda::codegen {

using Registers = std::vector<ir::OpId>;

// One thread's part of a tile.
struct Tile {
  ir::Type type = ir::Type::Void;
  ir::Shape shape;
  ir::Layout layout;
  Registers registers{};

  std::vector<Point> points() const { return points_of(layout.registers, shape.size()); }
};

// How many values of a type share a register when they are packed.
constexpr int per_word(ir::Type type) {
  return type == ir::Type::Bool || size_of(type) > 2 ? 1 : 4 / size_of(type);
}

class ThreadCode {
 public:
  using Fill = std::function<void()>;

  ThreadCode(ir::Builder& builder, const Group& group) : builder_(builder), group_(group) {}

  ir::Builder& builder() const { return builder_; }
  ir::Function& kernel() const { return builder_.function(); }
  const Group& group() const { return group_; }

  ir::OpId constant(ir::Scalar value);
  ir::OpId integer(ir::Type type, ir::Wide value);
  ir::OpId number(int value) { return integer(ir::Type::I32, value); }
  ir::OpId truth(bool value) { return integer(ir::Type::Bool, value ? 1 : 0); }
  bool is(ir::OpId condition, bool value) const;

  // The primitive that `model` describes, with its facts.
  ir::OpId primitive(const ir::Op& model);
  ir::OpId unary(ir::OpKind kind, ir::Type type, ir::OpId operand);
  ir::OpId binary(ir::OpKind kind, ir::OpId left, ir::OpId right);
  ir::OpId convert(ir::OpId value, ir::Type type);
  ir::OpId select(ir::OpId condition, ir::OpId then, ir::OpId otherwise);
  ir::OpId both(ir::OpId left, ir::OpId right);
  ir::OpId plus(ir::OpId value, int64_t amount);  // The sum must fit.
  ir::OpId shuffle(ir::ShuffleKind kind, ir::OpId value, ir::OpId lane);

  ir::OpId thread_offset(const Digits& threads, int axis);
  ir::OpId digit_value(const Digits& threads, size_t digit);
  ir::OpId is_first_copy(const Digits& threads);

  // Whether the thread's register at that point holds an element, and not padding: along one axis, and all.
  ir::OpId is_inside(const Tile& tile, int axis, int offset);
  ir::OpId is_inside(const Tile& tile, const Point& point);

  // Narrow values travel as words, so that they take fewer registers and a load's result need not be waited
  // for. `each` values go into a word; if that is 1, they stay as they are.
  Registers pack(std::span<const ir::OpId> values, int each);
  Registers unpack(std::span<const ir::OpId> words, ir::Type type, int each);

  Registers variables(Registers initial, const ir::Named& name = {"tile"});
  Registers get(Registers variables);
  void set(const Registers& variables, const Registers& values);

  // `access` is an Array, a guard and coordinates. One value makes an ordinary access, and more a wide one.
  Registers load(Registers access, int count, const ir::AccessInfo& info = {});
  void store(Registers access, std::span<const ir::OpId> values, const ir::AccessInfo& info = {});

  void when(ir::OpId condition, const Fill& then, const Fill& otherwise = {});
  void within(ir::OpId owner, size_t region, const Fill& fill);

 private:
  using Expression = std::array<ir::Bits, 4>;

  struct ThreadOffset {
    Digits threads;
    int axis;
    ir::OpId value;
  };

  ir::OpId once(const Expression& expression, const std::function<ir::OpId()>& make);

  ir::Builder& builder_;
  Group group_;
  // What is visible here. Both lists are in the order of writing, so that a region's part can be dropped.
  std::map<Expression, ir::OpId> values_;
  std::vector<Expression> written_;
  std::vector<ThreadOffset> offsets_;
};

// The values at those places.
Registers pick(const Registers& values, std::span<const int> places);

}  // namespace safecuda::codegen
