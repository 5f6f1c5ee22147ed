// Sorts a tile along an axis.
#include <algorithm>
#include <bit>
#include <limits>

#include "codegen/layout/choice.h"
#include "codegen/tiles/operations.h"
#include "ir/evaluate/primitive.h"

namespace safecuda::codegen {
namespace {

// Numbers the values of a type in their order, one to one.
class SortKeys {
 public:
  SortKeys(ThreadCode& code, Type type) : code_(code), type_(type) {}

  Type type() const { return bits_ == Type::U64 ? Type::U64 : Type::U32; }

  OpId key_of(OpId value) const {
    if (!is_float(type_)) return code_.convert(flip_integer(code_.convert(value, bits_)), type());
    const OpId bits = code_.primitive(OpKind::BitCast, bits_, {value});
    return code_.convert(code_.binary(OpKind::Sub, flip_float(bits, has_sign(bits)), negative_nans()),
                         type());
  }

  OpId value_of(OpId key) const {
    if (!is_float(type_)) return code_.convert(flip_integer(code_.convert(key, bits_)), type_);
    const OpId flipped = code_.plus(code_.convert(key, bits_), negative_nans());
    return code_.primitive(OpKind::BitCast, type_, {flip_float(flipped, code_.negation(has_sign(flipped)))});
  }

 private:
  OpId sign() const { return code_.integer(bits_, max_of(bits_) / 2 + 1); }
  OpId has_sign(OpId bits) const { return code_.binary(OpKind::Le, sign(), bits); }
  OpId flip_integer(OpId bits) const {
    return is_signed_integer(type_) ? code_.binary(OpKind::Xor, bits, sign()) : bits;
  }

  OpId flip_float(OpId bits, OpId is_negative) const {
    return code_.binary(OpKind::Xor, bits,
                        code_.select(is_negative, code_.integer(bits_, max_of(bits_)), sign()));
  }

  // They would come first. Taking their number away wraps them around to the end.
  OpId negative_nans() const {
    const Bits lowest = float_scalar(type_, -std::numeric_limits<double>::infinity()).bits;
    // A conversion to E5M2 stops one short of its infinity.
    return code_.integer(bits_, max_of(bits_) - lowest - (type_ == Type::E5M2 ? 1 : 0));
  }

  ThreadCode& code_;
  Type type_;
  Type bits_ = unsigned_like(type_);
};

// A bitonic network. Keys are complemented where it would sort downward, so every comparison points one way.
class Sorter {
 public:
  Sorter(ThreadCode& code, Tile keys, int axis)
      : code_(code), keys_(std::move(keys)), axis_(axis), points_(keys_.points()) {
    Layout& layout = keys_.layout;
    const auto [lanes, beyond] = split_lanes(layout.threads, shuffle_width(code_.group));
    layout = {cut(layout.registers, 2), cut(beyond, 2)};
    layout.threads.insert(layout.threads.begin(), lanes.begin(), lanes.end());
    lanes_ = lanes.size();
  }

  Registers sort() {
    const int span = static_cast<int>(std::bit_ceil(static_cast<unsigned>(keys_.shape[axis_])));
    for (int length = 2; length <= span; length *= 2) {
      for (size_t i = 0; i < points_.size(); i++) {
        const OpId turns = code_.binary(OpKind::Xor, downward(i, length),
                                        length > 2 ? downward(i, length / 2) : code_.zero(keys_.type));
        keys_.registers[i] = code_.binary(OpKind::Xor, keys_.registers[i], turns);
      }
      for (int step = length / 2; step > 0; step /= 2) compare({2, axis_, step});
    }
    return keys_.registers;
  }

 private:
  // All ones if the register is in an odd piece of that length.
  OpId downward(size_t number, int length) {
    const bool by_threads = std::ranges::count(keys_.layout.threads, Digit{2, axis_, length}) != 0;
    const OpId place =
        by_threads ? code_.thread_offset(keys_.layout.threads, axis_) : code_.i32(points_[number][axis_]);
    const OpId is_even = code_.equals(code_.binary(OpKind::And, place, length), 0);
    return code_.select(is_even, code_.zero(keys_.type), code_.integer(keys_.type, max_of(keys_.type)));
  }

  void compare(const Digit& bit) {
    const auto& [registers, threads] = keys_.layout;
    Registers& keys = keys_.registers;
    if (const auto own = std::ranges::find(registers, bit); own != registers.end()) {
      const size_t index = own - registers.begin();
      for (const int lower : slice_of(registers, index, 0)) {
        OpId& upper = keys[lower + stride_of(registers, index)];
        const OpId least = code_.binary(OpKind::Min, keys[lower], upper);
        upper = code_.binary(OpKind::Max, keys[lower], upper);
        keys[lower] = least;
      }
      return;
    }
    const size_t index = std::ranges::find(threads, bit) - threads.begin();
    const OpId is_lower = code_.equals(code_.digit_value(threads, index), 0);
    const Registers pairs = index < lanes_ ? Registers{} : pull(code_, keys_, {index}).registers;
    for (size_t i = 0; i < keys.size(); i++) {
      const OpId one = pairs.empty() ? keys[i] : pairs[i];
      const OpId other = pairs.empty() ? code_.across_lanes(one, index) : pairs[keys.size() + i];
      keys[i] = code_.select(is_lower, code_.binary(OpKind::Min, one, other),
                             code_.binary(OpKind::Max, one, other));
    }
  }

  ThreadCode& code_;
  Tile keys_;
  size_t lanes_ = 0;  // How many thread digits a shuffle reaches.
  int axis_;
  std::vector<Point> points_;
};

}  // namespace

Registers sort(ThreadCode& code, const Tile& tile, int axis) {
  const SortKeys order(code, tile.type);
  Tile keys{order.type(), tile.shape, tile.layout};
  for (const Point& point : tile.points()) {
    const OpId key = order.key_of(tile.registers[keys.registers.size()]);
    keys.registers.push_back(code.select(code.is_inside(tile, axis, point[axis]), key,
                                         code.integer(keys.type, max_of(keys.type))));
  }
  return mapped(Sorter(code, keys, axis).sort(), [&](OpId key) { return order.value_of(key); });
}

}  // namespace safecuda::codegen
