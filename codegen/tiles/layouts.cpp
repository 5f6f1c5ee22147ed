#include "codegen/tiles/layouts.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "target/target.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

// Tries each way to deal a group's threads out to the axes. Costs are roughly one thread's instructions.
class Dealer {
 public:
  Dealer(const Shape& shape, int run, const Group& group, AxisSet folded)
      : runs_(shape), run_(run), width_(shuffle_width(group)), threads_(group.threads), folded_(folded) {
    runs_.back() = ceil_div(shape.back(), run);
    Point shares(shape.size(), 1);
    deal(shares, last(), group.threads);
  }

  double cost() const { return least_; }
  Layout layout() const { return layout_of(best_); }

 private:
  static constexpr double kPerElement = 4;
  static constexpr double kPerAccess = 10;
  static constexpr double kPerShuffle = 3;
  static constexpr double kPerBarrier = 16;
  static constexpr double kWholeLine = 32;  // Neighbouring elements that make good use of a cache line.
  static constexpr double kTieBreak = 0.01;

  int last() const { return static_cast<int>(runs_.size()) - 1; }

  void deal(Point& shares, int axis, int left) {
    if (axis < 0) {
      if (const double cost = cost_of(shares); cost < least_) {
        least_ = cost;
        best_ = shares;
      }
      return;
    }
    for (int share = 1; share <= left; share++) {
      if (left % share != 0) continue;
      shares[axis] = share;
      deal(shares, axis - 1, left / share);
      if (share >= runs_[axis] && (std::has_single_bit(static_cast<unsigned>(share)) || share % width_ == 0))
        break;
    }
  }

  Layout layout_of(const Point& shares) const {
    Layout layout{.registers = {{run_, last(), 1}}};
    for (int axis = last(); axis >= 0; axis--) {
      const int step = axis == last() ? run_ : 1;
      layout.threads.push_back({shares[axis], axis, step});
      layout.registers.push_back({ceil_div(runs_[axis], shares[axis]), axis, step * shares[axis]});
    }
    layout.threads.push_back({threads_ / count_of(layout.threads), kCopies, 0});
    return {merged(layout.registers), merged(layout.threads)};
  }

  double cost_of(const Point& shares) const {
    double accesses = 1;
    for (size_t axis = 0; axis < shares.size(); axis++) accesses *= ceil_div(runs_[axis], shares[axis]);
    const double line = std::min<double>(kWholeLine, runs_.back() * run_);
    const double scatter = std::max(1.0, line / (shares.back() * run_));
    return accesses * (run_ * kPerElement + kPerAccess * scatter) +
           (folded_ != 0 ? folding_cost(shares) : 0) +
           kTieBreak * std::abs(std::log2(shares.back() / double{kWarpSize}));
  }

  double folding_cost(const Point& shares) const {
    const Layout layout = layout_of(shares);
    const ThreadDigits digits = split_lanes(layout.threads, width_);
    const auto sharers = [&](Digits some) {
      std::erase_if(some, [&](const Digit& digit) { return !has_axis(folded_, digit.axis); });
      return count_of(some);
    };
    const double results = count_of(collapsed(layout, folded_).registers);
    const int far = sharers(digits.beyond);
    return results * kPerShuffle * std::log2(sharers(digits.lanes)) +
           (far > 1 ? kPerBarrier + results * far : 0);
  }

  Shape runs_;
  int run_;
  int width_;
  int threads_;
  AxisSet folded_;
  Point best_;
  double least_ = std::numeric_limits<double>::infinity();
};

int neighbours_in(const Digits& digits, int axis) {
  for (int run = 1;;) {
    const auto next = std::ranges::find_if(digits, [&](const Digit& digit) {
      return digit.axis == axis && digit.step == run && digit.size > 1;
    });
    if (next == digits.end()) return run;
    run *= next->size;
  }
}

// Neighbouring axes of one shape that hold the same elements as neighbouring axes of another.
struct AxisMatch {
  std::vector<int> from;
  std::vector<int> to;
};

// Innermost first. Axes of size 1 are left out.
std::vector<AxisMatch> match_axes(const Shape& from, const Shape& to) {
  std::vector<AxisMatch> matches;
  int i = static_cast<int>(from.size());
  int j = static_cast<int>(to.size());
  int from_count = 1;
  int to_count = 1;
  while (i > 0 || j > 0) {
    const bool takes_from = i > 0 && from_count <= to_count;
    const int axis = takes_from ? --i : --j;
    const int extent = (takes_from ? from : to)[axis];
    if (extent == 1) continue;
    if (from_count == to_count) matches.emplace_back();
    (takes_from ? matches.back().from : matches.back().to).push_back(axis);
    (takes_from ? from_count : to_count) *= extent;
  }
  return matches;
}

// Appends a digit whose step counts through the axes as one, cut where it crosses from one to the next.
bool spread_digit(Digit digit, const std::vector<int>& axes, const Shape& shape, Digits& digits) {
  for (const int axis : axes) {
    const int extent = shape[axis];
    if (axis == axes.back() || (digit.step < extent && extent % (digit.step * digit.size) == 0)) {
      digits.push_back({digit.size, axis, digit.step});
      break;
    }
    if (digit.step < extent) {
      const int below = extent / digit.step;
      if (extent % digit.step != 0 || digit.size % below != 0) return false;
      digits.push_back({below, axis, digit.step});
      digit = {digit.size / below, axis, extent};
    }
    if (digit.step % extent != 0) return false;
    digit.step /= extent;
  }
  return true;
}

std::optional<Digits> reshaped_digits(const Digits& digits, const Shape& from, const Shape& to) {
  const std::vector<AxisMatch> matches = match_axes(from, to);
  Digits result;
  for (const Digit& digit : merged(digits)) {
    if (digit.axis == kCopies) {
      result.push_back(digit);
      continue;
    }
    const auto match = std::ranges::find_if(
        matches, [&](const AxisMatch& some) { return std::ranges::count(some.from, digit.axis) != 0; });
    if (match == matches.end()) return std::nullopt;
    int step = digit.step;
    for (const int axis : match->from) step *= axis > digit.axis ? from[axis] : 1;
    if (!spread_digit({digit.size, digit.axis, step}, match->to, to, result)) return std::nullopt;
  }
  return merged(result);
}

}  // namespace

int shuffle_width(const Group& group) {
  const int width = std::min(group.threads, kWarpSize);
  return group.is_made_of(width) ? width : 1;
}

Layout coalesced_layout(const Shape& shape, int run, const Group& group, AxisSet folded) {
  return Dealer(shape, run, group, folded).layout();
}

Layout cheapest_layout(const Shape& shape, int widest, const Group& group, AxisSet folded) {
  Dealer best(shape, widest, group, folded);
  for (int run = widest / 2; run > 0; run /= 2) {
    if (Dealer other(shape, run, group, folded); other.cost() < best.cost()) best = std::move(other);
  }
  return best.layout();
}

Digits merged(const Digits& digits) {
  Digits result;
  for (const Digit& digit : digits) {
    if (digit.size == 1) continue;
    Digit* below = result.empty() ? nullptr : &result.back();
    if (below != nullptr && below->axis == digit.axis &&
        (digit.axis == kCopies || below->step * below->size == digit.step)) {
      below->size *= digit.size;
    } else {
      result.push_back(digit.axis == kCopies ? Digit{digit.size} : digit);
    }
  }
  return result;
}

ThreadDigits split_lanes(const Digits& threads, int width) {
  ThreadDigits split;
  for (Digit digit : merged(threads)) {
    while (split.beyond.empty() && digit.size % 2 == 0 && count_of(split.lanes) < width) {
      split.lanes.push_back({2, digit.axis, digit.step});
      digit = {digit.size / 2, digit.axis, digit.step * 2};
    }
    if (digit.size > 1) split.beyond.push_back(digit);
  }
  return split;
}

std::vector<Point> points_of(const Digits& digits, size_t rank) {
  std::vector<Point> points{Point(rank)};
  points.reserve(count_of(digits));
  for (const Digit& digit : digits) {
    const size_t below = points.size();
    for (size_t i = 0; i < below * (digit.size - 1); i++) {
      points.push_back(points[i]);
      if (digit.axis != kCopies) points.back()[digit.axis] += digit.step;
    }
  }
  return points;
}

int reach_of(const Digits& digits, int axis) { return offset_of(digits, count_of(digits) - 1, axis); }

int run_of(const Layout& layout, int axis) {
  const int run = neighbours_in(layout.registers, axis);
  return run & -run;
}

int warp_run_of(const Layout& layout, int axis) {
  Digits digits{{neighbours_in(layout.registers, axis), axis, 1}};
  int lanes = 1;
  for (Digit digit : layout.threads) {
    digit.size = std::min(digit.size, ceil_div(kWarpSize, lanes));
    lanes *= digit.size;
    digits.push_back(digit);
  }
  return neighbours_in(digits, axis);
}

int thread_span(const Layout& layout, int axis) {
  int span = 1;
  for (const Digit& digit : layout.threads) {
    if (digit.axis == axis && digit.size > 1) span = std::max(span, digit.step * digit.size);
  }
  return span;
}

std::vector<std::vector<int>> runs_of(const Layout& layout, size_t rank, int axis, int run) {
  std::vector<std::vector<int>> runs;
  std::map<Point, size_t> numbers;
  int number = 0;
  for (Point point : points_of(layout.registers, rank)) {
    const int place = point[axis] % run;
    point[axis] -= place;
    const auto [entry, is_new] = numbers.emplace(std::move(point), runs.size());
    if (is_new) runs.emplace_back(run);
    runs[entry->second][place] = number++;
  }
  return runs;
}

Layout collapsed(const Layout& layout, AxisSet axes) {
  Layout result = layout;
  std::erase_if(result.registers, [&](const Digit& digit) { return has_axis(axes, digit.axis); });
  for (Digit& digit : result.threads) {
    if (has_axis(axes, digit.axis)) digit = {digit.size};
  }
  return {merged(result.registers), merged(result.threads)};
}

Layout resized(const Layout& layout, const Shape& shape) {
  Layout result = layout;
  for (int axis = 0; std::cmp_less(axis, shape.size()); axis++) {
    const int span = thread_span(layout, axis);
    std::erase_if(result.registers,
                  [&](const Digit& digit) { return digit.axis == axis && digit.step >= span; });
    result.registers.push_back({ceil_div(shape[axis], span), axis, span});
  }
  return {merged(result.registers), result.threads};
}

Layout with_longer_runs(const Layout& layout, int axis, int run, int width) {
  auto [lanes, beyond] = split_lanes(layout.threads, width);
  Digits registers;
  for (Digit digit : layout.registers) {
    for (; digit.size % 2 == 0; digit = {digit.size / 2, digit.axis, digit.step * 2}) {
      registers.push_back({2, digit.axis, digit.step});
    }
    registers.push_back(digit);
  }
  for (int next = run; neighbours_in(registers, axis) < run; next *= 2) {
    const auto lane = std::ranges::find(lanes, Digit{2, axis, neighbours_in(registers, axis)});
    const auto spare = std::ranges::find(registers, Digit{2, axis, next});
    if (lane == lanes.end() || spare == registers.end()) break;
    std::swap(*lane, *spare);
  }
  lanes.insert(lanes.end(), beyond.begin(), beyond.end());
  return {merged(registers), merged(lanes)};
}

AxisSet unit_axes(const Shape& shape) {
  AxisSet axes = 0;
  for (size_t axis = 0; axis < shape.size(); axis++) axes |= shape[axis] == 1 ? 1U << axis : 0;
  return axes;
}

Layout permuted(const Layout& layout, std::span<const int> axes) {
  Layout result = layout;
  for (Digits* digits : {&result.registers, &result.threads}) {
    for (Digit& digit : *digits) {
      if (digit.axis != kCopies)
        digit.axis = static_cast<int>(std::ranges::find(axes, digit.axis) - axes.begin());
    }
  }
  return result;
}

std::optional<Layout> reshaped(const Layout& layout, const Shape& from, const Shape& to) {
  for (const AxisMatch& match : match_axes(from, to)) {
    for (const int axis : match.from) {
      const int span = reach_of(layout.registers, axis) + reach_of(layout.threads, axis) + 1;
      if (axis != match.from.back() && span != from[axis]) return std::nullopt;
    }
  }
  std::optional<Digits> registers = reshaped_digits(layout.registers, from, to);
  std::optional<Digits> threads = reshaped_digits(layout.threads, from, to);
  if (!registers || !threads) return std::nullopt;
  return Layout{std::move(*registers), std::move(*threads)};
}

bool threads_agree(const Shape& shape, const Layout& from, const Layout& to) {
  if (merged(from.threads) == merged(to.threads)) return true;
  const std::vector<Point> had = points_of(from.threads, shape.size());
  const std::vector<Point> wanted = points_of(to.threads, shape.size());
  return std::ranges::equal(had, wanted, [&](const Point& old, const Point& point) {
    return old == point || !std::ranges::equal(point, shape, std::less{});
  });
}

std::optional<std::vector<int>> renaming(const Shape& shape, const Layout& from, const Layout& to) {
  std::vector<int> sources(count_of(to.registers));
  std::iota(sources.begin(), sources.end(), 0);
  if (from == to) return sources;
  if (!threads_agree(shape, from, to)) return std::nullopt;
  std::map<Point, int> numbers;
  for (Point& point : points_of(from.registers, shape.size())) {
    numbers.emplace(std::move(point), static_cast<int>(numbers.size()));
  }
  sources.clear();
  for (const Point& point : points_of(to.registers, shape.size())) {
    const auto found = numbers.find(point);
    if (found == numbers.end() && std::ranges::equal(point, shape, std::less{})) return std::nullopt;
    sources.push_back(found == numbers.end() ? 0 : found->second);
  }
  return sources;
}

OpId add_thread_offset(Builder& builder, const Digits& threads, OpId rank, int axis) {
  const auto apply = [&](OpKind kind, OpId left, OpId right, int most) {
    const OpId result = builder.binary(kind, left, right);
    if (result != left && result != right) {
      builder.function()[result].exact = true;
      builder.function()[result].range = Range{0, most};
    }
    return result;
  };
  const auto number = [&](int value) { return builder.integer(Type::I32, value); };
  const int count = count_of(threads);
  OpId offset;
  int most = 0;
  int below = 1;
  for (const Digit& digit : merged(threads)) {
    if (digit.axis == axis) {
      const int step = axis == kCopies ? most + 1 : digit.step;
      OpId part = below == 1 ? rank : apply(OpKind::Div, rank, number(below), count / below - 1);
      if (below * digit.size < count) part = apply(OpKind::Rem, part, number(digit.size), digit.size - 1);
      if (step != 1) part = apply(OpKind::Mul, part, number(step), (digit.size - 1) * step);
      most += (digit.size - 1) * step;
      offset = offset ? apply(OpKind::Add, offset, part, most) : part;
    }
    below *= digit.size;
  }
  return offset ? offset : number(0);
}

int stride_of(const Digits& digits, size_t digit) {
  return count_of(Digits(digits.begin(), digits.begin() + static_cast<ptrdiff_t>(digit)));
}

Digits cut(const Digits& digits, int most) {
  Digits parts;
  for (Digit digit : digits) {
    while (digit.size > 1) {
      int part = std::min(digit.size, most);
      while (digit.size % part != 0) part--;
      if (part == 1) part = digit.size;
      parts.push_back({part, digit.axis, digit.step});
      digit = {digit.size / part, digit.axis, digit.step * part};
    }
  }
  return parts;
}

std::vector<int> slice_of(const Digits& digits, size_t digit, int value) {
  const int stride = stride_of(digits, digit);
  std::vector<int> numbers;
  for (int first = value * stride; first < count_of(digits); first += stride * digits[digit].size) {
    for (int i = 0; i < stride; i++) numbers.push_back(first + i);
  }
  return numbers;
}

}  // namespace safecuda::codegen
