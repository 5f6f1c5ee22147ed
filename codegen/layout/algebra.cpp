#include "codegen/layout/algebra.h"

#include <map>
#include <numeric>
#include <utility>

namespace safecuda::codegen {
namespace {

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
  Digits registers = cut(layout.registers, 2);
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

std::optional<std::vector<int>> renaming(const Shape& shape, const Layout& from, const Layout& to) {
  std::vector<int> sources(count_of(to.registers));
  std::iota(sources.begin(), sources.end(), 0);
  if (from == to) return sources;
  // Each thread of `to` that holds any of the shape must have the same part in `from`.
  const auto agrees = [&](const Point& had, const Point& wanted) {
    return had == wanted || is_padding(wanted, shape);
  };
  if (merged(from.threads) != merged(to.threads) &&
      !std::ranges::equal(points_of(from.threads, shape.size()), points_of(to.threads, shape.size()), agrees))
    return std::nullopt;
  std::map<Point, int> numbers;
  for (Point& point : points_of(from.registers, shape.size()))
    numbers.emplace(std::move(point), static_cast<int>(numbers.size()));
  sources.clear();
  for (const Point& point : points_of(to.registers, shape.size())) {
    const auto found = numbers.find(point);
    if (found == numbers.end() && !is_padding(point, shape)) return std::nullopt;
    sources.push_back(found == numbers.end() ? 0 : found->second);
  }
  return sources;
}

OpId add_thread_offset(Builder& builder, const Digits& threads, OpId rank, int axis) {
  const auto apply = [&](OpKind kind, OpId left, OpId right, int most) {
    const OpId result = builder.binary(kind, left, right);
    if (result != left && result != right) {
      builder[result].exact = true;
      builder[result].range = Range{0, most};
    }
    return result;
  };

  const int count = count_of(threads);
  OpId offset;
  int most = 0;
  int below = 1;
  for (const Digit& digit : merged(threads)) {
    if (digit.axis == axis) {
      const int step = axis == kCopies ? most + 1 : digit.step;
      OpId part = below == 1 ? rank : apply(OpKind::Div, rank, builder.i32(below), count / below - 1);
      if (below * digit.size < count)
        part = apply(OpKind::Rem, part, builder.i32(digit.size), digit.size - 1);
      if (step != 1) part = apply(OpKind::Mul, part, builder.i32(step), (digit.size - 1) * step);
      most += (digit.size - 1) * step;
      offset = offset ? apply(OpKind::Add, offset, part, most) : part;
    }
    below *= digit.size;
  }
  return offset ? offset : builder.i32(0);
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
