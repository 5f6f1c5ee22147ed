#include "codegen/layout/choice.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace safecuda::codegen {
namespace {

// Tries each way to deal a group's threads out to the axes. Costs are roughly one thread's instructions.
class LayoutSearch {
 public:
  LayoutSearch(const Shape& shape, int run, const ThreadGroup& group, AxisSet folded)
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

}  // namespace

int shuffle_width(const ThreadGroup& group) {
  const int width = std::min(group.threads, kWarpSize);
  return group.is_made_of(width) ? width : 1;
}

Layout coalesced_layout(const Shape& shape, int run, const ThreadGroup& group) {
  return LayoutSearch(shape, run, group, 0).layout();
}

Layout cheapest_layout(const Shape& shape, int widest, const ThreadGroup& group, AxisSet folded) {
  LayoutSearch best(shape, widest, group, folded);
  for (int run = widest / 2; run > 0; run /= 2) {
    if (LayoutSearch other(shape, run, group, folded); other.cost() < best.cost()) best = std::move(other);
  }
  return best.layout();
}

Layout sorting_layout(const Shape& shape, int axis, const ThreadGroup& group) {
  const int span = static_cast<int>(std::bit_ceil(static_cast<unsigned>(shape[axis])));
  Shape rows = shape;
  rows[axis] = 1;
  int share = std::min(span, group.threads & -group.threads);
  while (share > 1 && group.threads / share * 2 <= element_count(rows)) share /= 2;
  Layout layout = coalesced_layout(rows, 1, {group.threads / share});
  layout.registers.insert(layout.registers.begin(), {span / share, axis, 1});
  layout.threads.insert(layout.threads.begin(), {share, axis, span / share});
  return {merged(layout.registers), merged(layout.threads)};
}

}  // namespace safecuda::codegen
