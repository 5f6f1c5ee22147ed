// Gathers within a tile: by selects and shuffles where a warp holds whole lines, and else through scratch.
#include <algorithm>

#include "codegen/layout/choice.h"
#include "codegen/passes/shorthand.h"
#include "codegen/tiles/exchange.h"
#include "codegen/tiles/operations.h"

namespace safecuda::codegen {
namespace {

// Each result tries every register of its line. Past this many, scratch and its barriers cost less.
constexpr int kMostShuffledCandidates = 4;
constexpr int kMostOwnCandidates = 16;

class LanePicker {
 public:
  LanePicker(ThreadCode& code, const Tile& tile, int axis, const Tile& result)
      : code_(code),
        tile_(tile),
        axis_(axis),
        result_(result),
        from_(split_lanes(tile.layout.threads, shuffle_width(code.group))),
        to_(split_lanes(result.layout.threads, shuffle_width(code.group))) {
    size_t number = 0;
    for (Point point : tile.points()) {
      const OpId value = tile.registers[number++];
      if (is_padding(point, tile.shape)) continue;
      const int offset = std::exchange(point[axis], 0);
      lines_[point].emplace_back(offset, value);
    }
  }

  // Whether each thread's lines are its own or those of lanes that a shuffle reaches, and are short.
  bool suits() const {
    const bool shuffles = std::ranges::count(from_.lanes, axis_, &Digit::axis) > 0;
    const int most = shuffles ? kMostShuffledCandidates : kMostOwnCandidates;
    return std::ranges::count(from_.beyond, axis_, &Digit::axis) == 0 &&
           across_lines(from_.lanes) == across_lines(to_.lanes) &&
           merged(from_.beyond) == merged(across_lines(to_.beyond)) &&
           std::ssize(lines_.begin()->second) <= most &&
           std::ranges::all_of(result_.points(), [&](Point point) {
             point[axis_] = 0;
             return is_padding(point, result_.shape) || lines_.contains(point);
           });
  }

  Registers pick(const Registers& places) {
    Registers registers;
    for (Point point : result_.points()) {
      const bool is_wanted = !is_padding(point, result_.shape);
      point[axis_] = 0;
      registers.push_back(is_wanted ? pick_from(lines_.at(point), places[registers.size()])
                                    : code_.zero(tile_.type));
    }
    return registers;
  }

 private:
  using Line = std::vector<std::pair<int, OpId>>;  // What each register adds along the axis, and its value.

  Digits across_lines(Digits digits) const {
    for (Digit& digit : digits) digit = digit.axis == axis_ ? Digit{digit.size} : digit;
    return digits;
  }

  OpId pick_from(const Line& line, OpId place) {
    Digits threads = from_.lanes;
    threads.insert(threads.end(), from_.beyond.begin(), from_.beyond.end());
    OpId rest = place;
    OpId partner;  // The bits in which the lane that holds it differs from this one.
    for (size_t bit = 0; bit < from_.lanes.size(); bit++) {
      if (threads[bit].axis != axis_) continue;
      const OpId wanted = digit_of(code_, place, threads[bit].step, 2);
      rest = code_.binary(OpKind::Sub, rest, code_.times(wanted, threads[bit].step));
      const OpId differs =
          code_.times(code_.binary(OpKind::Xor, wanted, code_.digit_value(threads, bit)), 1 << bit);
      partner = partner ? code_.either(partner, differs) : differs;
    }
    const OpId zero = code_.zero(tile_.type);
    OpId picked = zero;
    for (const auto& [offset, value] : line) {
      const OpId candidate = partner ? code_.shuffle(ShuffleKind::Xor, {value}, partner).front() : value;
      picked = code_.select(code_.equals(rest, offset), candidate, picked);
    }
    return code_.select(code_.binary(OpKind::Lt, code_.convert(place, Type::U32), tile_.shape[axis_]), picked,
                        zero);
  }

  ThreadCode& code_;
  const Tile& tile_;
  int axis_;
  const Tile& result_;
  ThreadDigits from_;
  ThreadDigits to_;
  std::map<Point, Line> lines_;  // By the point at their start.
};

}  // namespace

Registers pick_along(ThreadCode& code, const Tile& tile, int axis, const Registers& places,
                     const Tile& result) {
  if (LanePicker picker(code, tile, axis, result); picker.suits()) return picker.pick(places);
  return exchange(
      code, {.space = tile.shape, .sources = {{tile}}, .target = {result}, .places = places, .axis = axis});
}

}  // namespace safecuda::codegen
