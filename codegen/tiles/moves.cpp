#include <algorithm>

#include "codegen/layout/choice.h"
#include "codegen/passes/shorthand.h"
#include "codegen/tiles/exchange.h"
#include "codegen/tiles/operations.h"

namespace safecuda::codegen {
namespace {

// Up to one shuffle a word and this many more cost less than scratch and its barriers.
constexpr size_t kSpareShuffles = 8;
// A part this many times smaller than its tile repays a test at each write.
constexpr int kSmallPart = 4;

// A thread's values, by what their registers add to the coordinates.
using Holdings = std::map<Point, OpId>;

Point moved(Point point, const Digit& digit, int times = 1) {
  point[digit.axis] += times * digit.step;
  return point;
}

Holdings holdings_of(const Tile& tile, const Point& shift) {
  Holdings holdings;
  size_t number = 0;
  for (Point point : tile.points()) {
    const OpId value = tile.registers[number++];
    if (is_padding(point, tile.shape)) continue;
    std::ranges::transform(point, shift, point.begin(), std::plus{});
    holdings.emplace(std::move(point), value);
  }
  return holdings;
}

// None if the thread lacks one of them.
Registers look_up(const Holdings& holdings, const std::vector<Point>& points, const Shape& shape) {
  Registers registers;
  for (const Point& point : points) {
    const auto found = holdings.find(point);
    if (found == holdings.end() && !is_padding(point, shape)) return {};
    registers.push_back((found == holdings.end() ? holdings.begin() : found)->second);
  }
  return registers;
}

// Changes a layout within warps, one bit of the lane's number at a time. Two lanes trade halves of their
// registers, so the bit takes over a register's digit and leaves its own there.
class LaneTrader {
 public:
  // With no `code` it only finds whether that can be done, and counts the shuffles.
  LaneTrader(ThreadCode* code, const Tile& tile, const Layout& layout, int width)
      : code_(code),
        tile_(tile),
        layout_(layout),
        from_(split_lanes(tile.layout.threads, width)),
        wanted_(split_lanes(layout.threads, width)) {
    for (int axis = 0; std::cmp_less(axis, tile.shape.size()); axis++) {
      const int each = std::min({per_word(tile.type), run_of(tile.layout, axis), run_of(layout, axis)});
      if (each > each_) std::tie(each_, packed_axis_) = std::pair(each, axis);
    }
  }

  size_t shuffles() const { return shuffles_; }
  size_t words() const { return count_of(layout_.registers) / each_; }

  // Whether each warp holds a part of its own, before and after.
  bool keeps_warps_apart() const {
    return is_within_warps() && !lanes_.empty() &&
           std::ranges::count(from_.beyond, kCopies, &Digit::axis) == 0;
  }

  Registers trade() {
    if (!is_within_warps()) return {};
    const std::vector<Point> points = tile_.points();
    for (const std::vector<int>& run : runs_of(tile_.layout, tile_.shape.size(), packed_axis_, each_))
      words_[points[run[0]]] = code_ != nullptr ? code_->pack(pick(tile_.registers, run), each_)[0] : OpId{};
    while (lanes_ != wanted_.lanes) {
      if (!take_a_step()) return {};
    }
    return registers();
  }

 private:
  bool is_within_warps() const {
    return lanes_.size() == wanted_.lanes.size() && from_.beyond == wanted_.beyond;
  }

  bool take_a_step() {
    for (size_t bit = 0; bit < lanes_.size(); bit++) {
      const Digit& wanted = wanted_.lanes[bit];
      if (lanes_[bit] != wanted && wanted.axis != kCopies && is_in_registers(wanted))
        return give(bit, wanted);
    }
    for (size_t bit = 0; bit < lanes_.size(); bit++) {
      if (lanes_[bit] != wanted_.lanes[bit] && lanes_[bit].axis != kCopies) return give(bit, Digit{2});
    }
    return false;
  }

  static bool is_upper(const Point& point, const Digit& digit) {
    return point[digit.axis] / digit.step % 2 != 0;
  }

  bool is_in_registers(const Digit& digit) const {
    return std::ranges::all_of(words_, [&](const auto& entry) {
      return words_.contains(moved(entry.first, digit, is_upper(entry.first, digit) ? -1 : 1));
    });
  }

  bool give(size_t bit, const Digit& digit) {
    const Digit old = std::exchange(lanes_[bit], digit);
    Holdings traded;
    for (const auto& [point, lower] : words_) {
      if (digit.axis != kCopies && is_upper(point, digit)) continue;
      const OpId upper = digit.axis == kCopies ? lower : words_.at(moved(point, digit));
      if (old.axis == kCopies) {
        traded[point] = by_bit(bit, lower, upper);
        continue;
      }
      const OpId received = across(bit, by_bit(bit, upper, lower));
      traded[point] = by_bit(bit, lower, received);
      traded[moved(point, old)] = by_bit(bit, received, upper);
    }
    words_ = std::move(traded);
    return true;
  }

  OpId by_bit(size_t bit, OpId if_clear, OpId if_set) {
    if (code_ == nullptr) return {};
    Digits threads = from_.lanes;
    threads.insert(threads.end(), from_.beyond.begin(), from_.beyond.end());
    return code_->select(code_->equals(code_->digit_value(threads, bit), 0), if_clear, if_set);
  }

  OpId across(size_t bit, OpId word) {
    shuffles_++;
    return code_ != nullptr ? code_->across_lanes(word, bit) : OpId{};
  }

  Registers registers() {
    const std::vector<Point> points = points_of(layout_.registers, tile_.shape.size());
    Registers registers(points.size());
    for (const std::vector<int>& run : runs_of(layout_, tile_.shape.size(), packed_axis_, each_)) {
      const Registers word = look_up(words_, {points[run[0]]}, tile_.shape);
      if (word.empty()) return {};
      if (code_ != nullptr) put(registers, run, code_->unpack(word, tile_.type, each_));
    }
    return registers;
  }

  ThreadCode* code_;
  const Tile& tile_;
  const Layout& layout_;
  ThreadDigits from_;
  ThreadDigits wanted_;
  Digits lanes_ = from_.lanes;
  int each_ = 1;
  int packed_axis_ = 0;
  Holdings words_;
  size_t shuffles_ = 0;
};

// The axes of `set_apart`.
constexpr int kOwn = 0;
constexpr int kOthers = 1;
constexpr int kChosen = 2;

// The same registers, as a tile with no padding in which some thread digits have an axis to themselves.
Tile set_apart(const Tile& tile, const std::vector<size_t>& digits) {
  const int count = count_of(tile.layout.registers);
  Tile apart{tile.type, {count, 1, 1}, {.registers = {{count, kOwn, 1}}}, tile.registers};
  for (const Digit& digit : tile.layout.threads) {
    const int axis = std::ranges::count(digits, apart.layout.threads.size()) != 0 ? kChosen : kOthers;
    apart.layout.threads.push_back(digit.axis == kCopies ? digit
                                                         : Digit{digit.size, axis, apart.shape[axis]});
    if (digit.axis != kCopies) apart.shape[axis] *= digit.size;
  }
  return apart;
}

// Only the part passes through the scratch, so a column of a wide tile takes a column's room.
Registers extract_small_part(ThreadCode& code, const Tile& tile, const Registers& starts,
                             const Tile& result) {
  const Registers origin =
      mapped(starts, [&](OpId start) { return code.primitive(OpKind::Neg, Type::I32, {start}); });
  Registers registers =
      exchange(code, {.space = result.shape, .sources = {{tile, origin}}, .target = {result}});
  size_t number = 0;
  for (const Point& point : result.points()) {
    OpId& value = registers[number++];
    const OpId was_written = is_in_space(code, {result, starts}, tile.shape, point);
    value = code.select(was_written, value, code.zero(tile.type));
  }
  return registers;
}

}  // namespace

Registers relayout(ThreadCode& code, const Tile& tile, const Layout& layout) {
  if (const auto sources = renaming(tile.shape, tile.layout, layout)) return pick(tile.registers, *sources);
  const int width = shuffle_width(code.group);
  LaneTrader trial(nullptr, tile, layout, width);
  const bool can_trade = !trial.trade().empty();
  if (!can_trade || trial.shuffles() > trial.words() + kSpareShuffles) {
    Registers registers = exchange(code, {.space = tile.shape,
                                          .sources = {{tile}},
                                          .target = {{tile.type, tile.shape, layout}},
                                          .within_warps = trial.keeps_warps_apart(),
                                          .is_optional = can_trade});
    if (!registers.empty()) return registers;
  }
  return LaneTrader(&code, tile, layout, width).trade();
}

Registers reshape(ThreadCode& code, const Tile& tile, const Tile& result) {
  if (const std::optional<Layout> layout = reshaped(tile.layout, tile.shape, result.shape))
    return relayout(code, {tile.type, result.shape, *layout, tile.registers}, result.layout);
  if (const std::optional<Layout> layout = reshaped(result.layout, result.shape, tile.shape))
    return relayout(code, tile, *layout);
  // What lies along an axis of size 1 is padding, which may as well be copies.
  const Layout compact = collapsed(result.layout, unit_axes(result.shape));
  if (const std::optional<Layout> layout = reshaped(compact, result.shape, tile.shape))
    return relayout(code, {tile.type, result.shape, compact, relayout(code, tile, *layout)}, result.layout);
  return exchange(code, {.space = tile.shape, .sources = {{tile}}, .target = {result}, .reshapes = true});
}

Registers broadcast(ThreadCode& code, const Tile& tile, const Tile& result) {
  const AxisSet spread = unit_axes(tile.shape);
  const Layout layout = collapsed(result.layout, spread);
  const Holdings holdings =
      holdings_of({tile.type, tile.shape, layout, relayout(code, tile, layout)}, Point(tile.shape.size()));
  std::vector<Point> points = result.points();
  for (Point& point : points) {
    for (int axis = 0; std::cmp_less(axis, point.size()); axis++)
      point[axis] *= has_axis(spread, axis) ? 0 : 1;
  }
  return look_up(holdings, points, tile.shape);
}

Registers concatenate(ThreadCode& code, const Tile& first, const Tile& second, int axis, const Tile& result) {
  Point shift(result.shape.size());
  shift[axis] = first.shape[axis];
  const Digits threads = merged(result.layout.threads);
  if (merged(first.layout.threads) == threads && merged(second.layout.threads) == threads &&
      shift[axis] % thread_span(result.layout, axis) == 0) {
    Holdings holdings = holdings_of(first, Point(shift.size()));
    holdings.merge(holdings_of(second, shift));
    if (Registers registers = look_up(holdings, result.points(), result.shape); !registers.empty())
      return registers;
  }
  const Registers origin = mapped(shift, [&](int amount) { return code.i32(amount); });
  return exchange(code, {.space = result.shape, .sources = {{first}, {second, origin}}, .target = {result}});
}

Registers extract(ThreadCode& code, const Tile& tile, Operands origin, const Tile& result) {
  Registers starts;
  Point shift;
  for (size_t axis = 0; axis < origin.size(); axis++) {
    // Any further out, all is outside just the same.
    starts.push_back(
        code.convert(add_clamp(code, origin[axis], -result.shape[axis], tile.shape[axis]), Type::I32));
    const std::optional<Wide> known = code.integer_of(starts.back());
    if (known && *known >= 0 && *known + result.shape[axis] <= tile.shape[axis])
      shift.push_back(-static_cast<int>(*known));
  }
  if (shift.size() == origin.size() && merged(tile.layout.threads) == merged(result.layout.threads)) {
    Registers registers = look_up(holdings_of(tile, shift), result.points(), result.shape);
    if (!registers.empty()) return registers;
  }
  if (element_count(result.shape) <= element_count(tile.shape) / kSmallPart)
    return extract_small_part(code, tile, starts, result);
  return exchange(code, {.space = tile.shape, .sources = {{tile}}, .target = {result, starts}});
}

Tile pull(ThreadCode& code, Tile tile, const std::vector<size_t>& digits) {
  const Tile apart = set_apart(tile, digits);
  Layout together = collapsed(apart.layout, 1U << kChosen);
  together.registers.push_back({apart.shape[kChosen], kChosen, 1});
  tile.registers = relayout(code, apart, together);
  for (const size_t i : digits)
    tile.layout.registers.push_back(std::exchange(tile.layout.threads[i], {tile.layout.threads[i].size}));
  return tile;
}

Registers fetch(ThreadCode& code, const Tile& tile, size_t digit, Addressing addressing, int amount) {
  const Tile apart = set_apart(tile, {digit});
  Tile target{tile.type, apart.shape, apart.layout};
  if (addressing == Addressing::Absolute) {
    target.shape[kChosen] = 1;
    target.layout = collapsed(apart.layout, 1U << kChosen);
  }
  const Registers origin{code.i32(0), code.i32(0), code.i32(amount)};
  return exchange(code, {.space = apart.shape, .sources = {{apart}}, .target = {target, origin}});
}

}  // namespace safecuda::codegen
