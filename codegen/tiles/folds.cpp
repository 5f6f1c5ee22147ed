#include <algorithm>

#include "codegen/layout/choice.h"
#include "codegen/tiles/fold_function.h"
#include "codegen/tiles/operations.h"

namespace safecuda::codegen {
namespace {

// The most values of other threads that one thread reads for each of its own.
constexpr int kMostPulled = 32;
// A chain lets products fuse with a sum, and a tree of short chains keeps it accurate and parallel.
constexpr int kLongestChain = 8;

// The same tile, with its digits as they are to be taken one by one. Shuffles reach those of `lanes`.
Tile in_folding_order(Tile tile, const Digits& lanes, const Digits& beyond) {
  Layout& layout = tile.layout;
  layout = {cut(layout.registers, kLongestChain), cut(beyond, kMostPulled)};
  layout.threads.insert(layout.threads.begin(), lanes.begin(), lanes.end());
  return tile;
}

struct DigitPlace {
  bool in_registers = false;
  size_t index = 0;
};

// In row-major order, among those of the axes.
std::optional<DigitPlace> least_digit(const Layout& layout, AxisSet axes) {
  std::optional<DigitPlace> least;
  std::pair<int, int> least_order;
  for (const bool in_registers : {true, false}) {
    const Digits& digits = in_registers ? layout.registers : layout.threads;
    for (size_t i = 0; i < digits.size(); i++) {
      const std::pair order(-digits[i].axis, digits[i].step);
      if (has_axis(axes, digits[i].axis) && (!least || order < least_order)) {
        least = {in_registers, i};
        least_order = order;
      }
    }
  }
  return least;
}

Tile without_register_digit(Tile tile, size_t digit, Registers registers) {
  tile.layout.registers.erase(tile.layout.registers.begin() + static_cast<ptrdiff_t>(digit));
  tile.registers = std::move(registers);
  return tile;
}

// A partial result is padding just when its first element is, and then its left neighbour stands for both.
class Reducer {
 public:
  Reducer(ThreadCode& code, const Op& op, FoldFunction& function, Tile tile, size_t lanes)
      : code_(code),
        axes_(folded_axes(code_.function(), op)),
        commutes_(op.info<FoldInfo>().commutes),
        symmetric_(commutes_ ? function.sole() : std::nullopt),
        function_(function),
        tile_(std::move(tile)),
        lanes_(lanes) {}

  Tile reduce() {
    while (const std::optional<DigitPlace> next = next_digit()) {
      if (next->in_registers) {
        fold_registers(next->index);
      } else if (next->index < lanes_) {
        fold_lanes(next->index);
      } else if (tile_.layout.threads[next->index].size > kMostPulled) {
        fold_by_doubling(next->index);
      } else {
        tile_ = pull(code_, tile_, pulled_with(next->index));
      }
    }
    for (int axis = 0; std::cmp_less(axis, tile_.shape.size()); axis++) {
      if (has_axis(axes_, axis)) tile_.shape[axis] = 1;
    }
    return tile_;
  }

 private:
  std::optional<DigitPlace> next_digit() const {
    if (!commutes_) return least_digit(tile_.layout, axes_);
    if (const auto own = least_digit({.registers = tile_.layout.registers}, axes_)) return own;
    const Digits& threads = tile_.layout.threads;
    const auto next =
        std::ranges::find_if(threads, [&](const Digit& digit) { return has_axis(axes_, digit.axis); });
    if (next == threads.end()) return std::nullopt;
    return DigitPlace{false, static_cast<size_t>(next - threads.begin())};
  }

  std::vector<size_t> pulled_with(size_t first) const {
    const Digits& threads = tile_.layout.threads;
    std::vector<size_t> digits{first};
    int count = threads[first].size;
    for (size_t i = first + 1; commutes_ && i < threads.size(); i++) {
      if (!has_axis(axes_, threads[i].axis) || count * threads[i].size > kMostPulled) continue;
      digits.push_back(i);
      count *= threads[i].size;
    }
    return digits;
  }

  // Whether the digit's values may differ in being padding.
  bool meets_padding(const Digit& digit) const {
    const int extent = tile_.shape[digit.axis];
    return extent % (digit.step * digit.size) != 0 &&
           reach_of(tile_.layout.registers, digit.axis) + reach_of(tile_.layout.threads, digit.axis) >=
               extent;
  }

  // Whether two lanes get the same bits if each puts its own value first. A lane's own product could fuse
  // with a sum's first step, and doubles keep the first of two NaNs.
  bool is_symmetric(const Digit& digit) const {
    return symmetric_ && !meets_padding(digit) && tile_.type != Type::F64 &&
           (has_shuffled_ || symmetric_ != OpKind::Add || !is_float(tile_.type));
  }

  void fold_registers(size_t index) {
    const Digits& digits = tile_.layout.registers;
    const Digit digit = digits[index];
    const std::vector<Point> points = tile_.points();
    Registers totals = pick(tile_.registers, slice_of(digits, index, 0));
    for (int value = 1; value < digit.size; value++) {
      const std::vector<int> numbers = slice_of(digits, index, value);
      const Registers wanted = mapped(numbers, [&](int i) { return code_.is_inside(tile_, points[i]); });
      const Registers results = function_.call(totals, pick(tile_.registers, numbers), wanted);
      for (size_t i = 0; i < numbers.size(); i++) {
        const OpId counts = meets_padding(digit)
                                ? code_.is_inside(tile_, digit.axis, points[numbers[i]][digit.axis])
                                : code_.boolean(true);
        totals[i] = code_.select(counts, results[i], totals[i]);
      }
    }
    tile_ = without_register_digit(tile_, index, std::move(totals));
  }

  // For a digit that is a large prime.
  void fold_by_doubling(size_t index) {
    const Digit digit = tile_.layout.threads[index];
    for (int distance = 1; distance < digit.size; distance *= 2) {
      const Registers later = fetch(code_, tile_, index, Addressing::Relative, distance);
      const OpId has_later =
          code_.binary(OpKind::Lt, code_.digit_value(tile_.layout.threads, index), digit.size - distance);
      const Registers wanted = mapped(tile_.points(), [&](Point point) {
        point[digit.axis] += distance * digit.step;
        return code_.both(has_later, code_.is_inside(tile_, point));
      });
      const Registers results = function_.call(tile_.registers, later, wanted);
      for (size_t i = 0; i < results.size(); i++)
        tile_.registers[i] = code_.select(wanted[i], results[i], tile_.registers[i]);
    }
    tile_.registers = fetch(code_, tile_, index, Addressing::Absolute, 0);
    tile_.layout.threads[index] = {digit.size};
  }

  // Both lanes get both values from shuffles, so nothing can make them compute differently.
  void fold_lanes_in_order(size_t bit) {
    const OpId own = code_.times(code_.digit_value(tile_.layout.threads, bit), 1 << bit);
    Registers both;
    for (const OpId mask : {own, code_.binary(OpKind::Xor, own, 1 << bit)})
      append(both, code_.shuffle(ShuffleKind::Xor, tile_.registers, mask));
    tile_.registers = std::move(both);
    tile_.layout.registers.push_back(std::exchange(tile_.layout.threads[bit], {2}));
    fold_registers(tile_.layout.registers.size() - 1);
    has_shuffled_ = true;
  }

  void fold_lanes(size_t bit) {
    if (!is_symmetric(tile_.layout.threads[bit])) return fold_lanes_in_order(bit);
    tile_.layout.threads[bit] = {2};
    Registers others;
    Registers wanted;
    for (const Point& point : tile_.points()) {
      others.push_back(code_.across_lanes(tile_.registers[others.size()], bit));
      wanted.push_back(code_.is_inside(tile_, point));
    }
    tile_.registers = function_.call(tile_.registers, others, wanted);
  }

  ThreadCode& code_;
  AxisSet axes_;
  bool commutes_;
  std::optional<OpKind> symmetric_;
  FoldFunction& function_;
  Tile tile_;
  size_t lanes_;
  bool has_shuffled_ = false;
};

// Scans within the least digit, scans the totals of that, and adds those back. Padding comes last, so it
// spoils only padding.
class Scanner {
 public:
  Scanner(ThreadCode& code, const Op& op, FoldFunction& function, size_t lanes)
      : code_(code), axes_(folded_axes(code_.function(), op)), function_(function), lanes_(lanes) {}

  // An exclusive scan leaves anything in the first place.
  Registers scan(const Tile& tile, bool exclusive) {
    const std::optional<DigitPlace> place = least_digit(tile.layout, axes_);
    if (!place) return tile.registers;
    const bool doubles = !place->in_registers &&
                         (place->index < lanes_ || tile.layout.threads[place->index].size > kMostPulled);
    const Partial partial = place->in_registers ? in_registers(tile, place->index, exclusive)
                            : doubles           ? by_doubling(tile, place->index, exclusive)
                                                : by_pulling(tile, place->index, exclusive);
    if (!least_digit(partial.totals.layout, axes_)) return partial.values;
    return add_carries(tile, *place, partial, exclusive);
  }

 private:
  struct Partial {
    Registers values;
    Tile totals;
  };

  // An exclusive scan needs a running total only for the place after it.
  OpId is_needed(const Tile& tile, const Digit& digit, Point point, bool exclusive) {
    if (exclusive) point[digit.axis] += digit.step;
    return code_.is_inside(tile, point);
  }

  Partial in_registers(const Tile& tile, size_t index, bool exclusive) {
    const Digits& digits = tile.layout.registers;
    const std::vector<Point> points = tile.points();
    Registers values = tile.registers;
    Registers totals = pick(values, slice_of(digits, index, 0));
    for (int value = 1; value < digits[index].size; value++) {
      const std::vector<int> numbers = slice_of(digits, index, value);
      const Registers wanted =
          mapped(numbers, [&](int i) { return is_needed(tile, digits[index], points[i], exclusive); });
      const Registers before = std::exchange(totals, function_.call(totals, pick(values, numbers), wanted));
      put(values, numbers, exclusive ? before : totals);
    }
    return {values, without_register_digit(tile, index, totals)};
  }

  Registers from_earlier(const Tile& tile, size_t index, int distance) {
    if (index >= lanes_) return fetch(code_, tile, index, Addressing::Relative, -distance);
    return code_.shuffle(ShuffleKind::Up, tile.registers,
                         code_.i32(distance * stride_of(tile.layout.threads, index)));
  }

  Registers from_last(const Tile& tile, size_t index) {
    const Digits& threads = tile.layout.threads;
    const int last = threads[index].size - 1;
    if (index >= lanes_) return fetch(code_, tile, index, Addressing::Absolute, last);
    const OpId later = code_.binary(OpKind::Sub, code_.i32(last), code_.digit_value(threads, index));
    return code_.shuffle(ShuffleKind::Down, tile.registers, code_.times(later, stride_of(threads, index)));
  }

  Partial by_doubling(Tile tile, size_t index, bool exclusive) {
    const Digit digit = tile.layout.threads[index];
    Registers& values = tile.registers;
    for (int distance = 1; distance < digit.size; distance *= 2) {
      const Registers earlier = from_earlier(tile, index, distance);
      const OpId has_earlier =
          code_.binary(OpKind::Le, code_.i32(distance), code_.digit_value(tile.layout.threads, index));
      const Registers wanted = mapped(tile.points(), [&](const Point& point) {
        return code_.both(has_earlier, is_needed(tile, digit, point, exclusive));
      });
      const Registers results = function_.call(earlier, values, wanted);
      for (size_t i = 0; i < values.size(); i++) values[i] = code_.select(has_earlier, results[i], values[i]);
    }
    Tile totals = tile;
    totals.layout.threads[index] = {digit.size};
    if (least_digit(totals.layout, axes_)) totals.registers = from_last(tile, index);
    return {exclusive ? from_earlier(tile, index, 1) : values, totals};
  }

  Partial by_pulling(const Tile& tile, size_t index, bool exclusive) {
    const Partial all = in_registers(pull(code_, tile, {index}), tile.layout.registers.size(), exclusive);
    const OpId own = code_.digit_value(tile.layout.threads, index);
    Registers values(tile.registers.size());
    for (size_t i = 0; i < all.values.size(); i++) {
      OpId& value = values[i % values.size()];
      const OpId is_own = code_.equals(own, static_cast<int>(i / values.size()));
      value = value ? code_.select(is_own, all.values[i], value) : all.values[i];
    }
    return {values, all.totals};
  }

  Registers add_carries(const Tile& tile, DigitPlace place, const Partial& partial, bool exclusive) {
    const Digit digit = (place.in_registers ? tile.layout.registers : tile.layout.threads)[place.index];
    const int stride = place.in_registers ? stride_of(tile.layout.registers, place.index) : 1;
    const int size = place.in_registers ? digit.size : 1;
    const Registers carries = scan(partial.totals, true);
    const std::vector<Point> points = tile.points();
    const OpId offset = code_.thread_offset(partial.totals.layout.threads, digit.axis);
    Registers carried;
    Registers has_carry;
    Registers wanted;
    for (int i = 0; std::cmp_less(i, points.size()); i++) {
      const int value = i / stride % size;
      const bool follows = points[i][digit.axis] > value * digit.step;
      has_carry.push_back(follows ? code_.boolean(true) : code_.binary(OpKind::Ne, offset, 0));
      const OpId own =
          place.in_registers ? code_.i32(value) : code_.digit_value(tile.layout.threads, place.index);
      const OpId has_own = exclusive ? code_.binary(OpKind::Ne, own, 0) : code_.boolean(true);
      carried.push_back(carries[i % stride + i / (stride * size) * stride]);
      wanted.push_back(code_.both(code_.both(has_carry[i], has_own), code_.is_inside(tile, points[i])));
    }
    Registers values = function_.call(carried, partial.values, wanted);
    for (size_t i = 0; i < values.size(); i++) {
      const OpId alone =
          exclusive ? code_.select(has_carry[i], carried[i], partial.values[i]) : partial.values[i];
      values[i] = code_.select(wanted[i], values[i], alone);
    }
    return values;
  }

  ThreadCode& code_;
  AxisSet axes_;
  FoldFunction& function_;
  size_t lanes_;
};

}  // namespace

std::vector<Tile> reduce(ThreadCode& code, Op& reduction, const std::vector<Tile>& members) {
  FoldFunction function(code, reduction);
  const Tile tile = function.joined(members);
  const auto [lanes, beyond] = split_lanes(tile.layout.threads, shuffle_width(code.group));
  return function.parted(
      Reducer(code, reduction, function, in_folding_order(tile, lanes, beyond), lanes.size()).reduce());
}

std::vector<Tile> scan(ThreadCode& code, Op& scan, const std::vector<Tile>& members) {
  FoldFunction function(code, scan);
  Tile tile = function.joined(members);
  const auto [bits, beyond] = split_lanes(tile.layout.threads, shuffle_width(code.group));
  const Digits lanes = merged(bits);
  tile.registers =
      Scanner(code, scan, function, lanes.size()).scan(in_folding_order(tile, lanes, beyond), false);
  return function.parted(std::move(tile));
}

}  // namespace safecuda::codegen
