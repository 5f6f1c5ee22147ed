#include <algorithm>
#include <numeric>

#include "codegen/passes/shorthand.h"
#include "codegen/tiles/operations.h"

namespace safecuda::codegen {
namespace {

using Run = std::vector<int>;  // The numbers of its registers.

// A tile laid over a Box.
class Placement {
 public:
  Placement(ThreadCode& code, const Op& access, const Tile& tile)
      : code_(code),
        tile_(tile),
        box_(box_of(code.function(), access)),
        run_(std::min(widest_tile_run(code.lowering, access), run_of(tile.layout, last()))) {
    if (access.kind != OpKind::LoadTile) guard_ = code.both(guard_, code.is_first_copy(tile.layout.threads));
    for (int axis = 0; axis <= last(); axis++) {
      const OpId offset = code.convert(code.thread_offset(tile.layout.threads, axis), Type::I64);
      axes_.push_back({.start = code.plus(parts_.origin[dimension_of(axis)], offset)});
    }
    cuts_runs_ = !clips_whole_runs(code.function(), code.lowering.variant, box_, run_);
    if (!cuts_runs_) find_edges();
  }

  int run() const { return run_; }
  const std::vector<Run>& runs() const { return runs_; }
  int each() const { return run_ % per_word(tile_.type) == 0 ? per_word(tile_.type) : 1; }  // To a word.
  bool cuts_runs() const { return cuts_runs_; }

  // Calls `whole` for each run, with a guard that says that all of it is inside, and `cut` under a test that
  // just a part is. Where an edge may cut a run, a uniform test spares interior tiles all that.
  void for_each_run(const std::function<void(size_t, OpId)>& whole, const std::function<void(size_t)>& cut) {
    const auto take_whole_runs = [&] {
      for (size_t i = 0; i < runs_.size(); i++) whole(i, guard_of(runs_[i].front(), runs_[i].back()));
    };
    const auto take_cut_runs = [&] {
      for (size_t i = 0; i < runs_.size(); i++) code_.when(is_cut(runs_[i]), [&] { cut(i); });
    };
    if (!cuts_runs_) return take_whole_runs();
    code_.when(is_interior(), take_whole_runs, [&] {
      find_edges();
      take_whole_runs();
      code_.when(has_edge_within_a_run(), take_cut_runs);
    });
  }

  // Goes through a cut run in a loop, which takes little code and few registers. `words` are variables that
  // hold the run. Each trip takes its first element away, and appends what `step` makes of that and its
  // access.
  void rotate(const Run& run, const Registers& words, const std::function<OpId(const Access&, OpId)>& step) {
    add_rolled_loop(code_, code_.i32(0), code_.i32(run_), 1, [&](OpId loop) {
      const AxisPlace& place = axes_.back();
      const OpId offset = code_.plus_exactly(loop, points_[run[0]].back());
      OpId guard =
          place.low ? code_.binary(OpKind::Le, past(place.low, last()), offset) : code_.boolean(true);
      if (place.high) guard = code_.both(guard, code_.binary(OpKind::Lt, offset, past(place.high, last())));
      Access access = access_of(run[0], guard);
      access.coordinates.back() = code_.plus(access.coordinates.back(), code_.convert(loop, Type::I64));

      Registers values = code_.unpack(get_each(code_, words), tile_.type, each());
      values[0] = step(access, values[0]);
      std::ranges::rotate(values, values.begin() + 1);
      set_each(code_, words, code_.pack(values, each()));
    });
  }

  // Whether one register is past the low edges, and another of its run before the high ones.
  OpId guard_of(int first, int final) {
    OpId guard = guard_;
    for (int axis = 0; axis <= last(); axis++) {
      const AxisPlace& place = axes_[axis];
      const int offset = points_[final][axis];
      guard = code_.both(guard, place.high && offset < tile_.shape[axis]
                                    ? code_.binary(OpKind::Lt, code_.i32(offset), past(place.high, axis))
                                    : code_.is_inside(tile_, axis, offset));
      if (place.low)
        guard = code_.both(guard, code_.binary(OpKind::Le, past(place.low, axis), points_[first][axis]));
    }
    return guard;
  }

  Access access_of(int number, OpId guard) {
    Access access{parts_.array, guard, {parts_.origin.begin(), parts_.origin.end() - last() - 1}};
    for (int axis = 0; axis <= last(); axis++)
      access.coordinates.push_back(code_.plus(axes_[axis].start, points_[number][axis]));
    return access;
  }

 private:
  struct AxisPlace {
    OpId start;  // The coordinate of the thread's first register.
    // The I32 bounds of what is not clipped, within the tile. There is none where the box is known to stay
    // inside.
    OpId low{};
    OpId high{};
  };

  int last() const { return static_cast<int>(tile_.shape.size()) - 1; }

  size_t dimension_of(int axis) const { return parts_.origin.size() - tile_.shape.size() + axis; }

  // The I64 distances from the origin to the bounds that may clip the box.
  std::pair<OpId, OpId> distances(int axis) {
    const size_t d = dimension_of(axis);
    const auto to = [&](OpId bound) {
      return code_.binary(OpKind::Sub, bound, tame_origin(code_, parts_.origin[d]));
    };
    return {stays_above_low(code_.function(), box_, d) ? OpId{} : to(parts_.low[d]),
            stays_below_high(code_.function(), box_, d) ? OpId{} : to(parts_.high[d])};
  }

  void find_edges() {
    for (int axis = 0; axis <= last(); axis++) {
      const auto within_tile = [&](OpId distance) {
        return distance ? code_.convert(add_clamp(code_, distance, 0, tile_.shape[axis]), Type::I32) : OpId{};
      };
      const auto [low, high] = distances(axis);
      axes_[axis].low = within_tile(low);
      axes_[axis].high = within_tile(high);
    }
  }

  // How far a bound lies past the thread's first register.
  OpId past(OpId bound, int axis) {
    return code_.binary(OpKind::Sub, bound, code_.thread_offset(tile_.layout.threads, axis));
  }

  OpId is_interior() {
    OpId interior = code_.boolean(true);
    for (int axis = 0; axis <= last(); axis++) {
      const auto [low, high] = distances(axis);
      if (low) interior = code_.both(interior, code_.binary(OpKind::Le, low, 0));
      if (high) interior = code_.both(interior, code_.binary(OpKind::Le, code_.i64(tile_.shape[axis]), high));
    }
    return interior;
  }

  OpId is_cut(const Run& run) {
    const OpId is_whole = guard_of(run.front(), run.back());
    return code_.both(guard_of(run.back(), run.front()), code_.negation(is_whole));
  }

  OpId has_edge_within_a_run() {
    OpId bits = code_.i32(0);
    for (const OpId bound : {axes_.back().low, axes_.back().high}) {
      if (bound) bits = code_.binary(OpKind::Or, bits, bound);
    }
    return code_.binary(OpKind::Ne, code_.binary(OpKind::And, bits, run_ - 1), 0);
  }

  ThreadCode& code_;
  const Tile& tile_;
  const Op& box_;
  BoxParts parts_ = box_parts(code_.function(), box_);
  int run_;
  std::vector<Run> runs_ = runs_of(tile_.layout, tile_.shape.size(), last(), run_);
  std::vector<Point> points_ = tile_.points();
  OpId guard_ = add_outer_guard(code_, box_);
  std::vector<AxisPlace> axes_;
  bool cuts_runs_ = false;
};

}  // namespace

int widest_tile_run(const Lowering& lowering, const Op& access) {
  const Function& kernel = lowering.kernel;
  const Op& box = box_of(kernel, access);
  // No run is part padding.
  const int run = is_of(access.kind, OpClass::BoxAccess)
                      ? std::gcd(widest_run(kernel, lowering.variant, box), box.shape.back())
                      : access.info<AccessInfo>().run;
  if (traits_of(access.kind).memory != Memory::Updates) return run;
  return std::min(run, lowering.backend.widest_update(lowering, box_parts(kernel, box).array,
                                                      access.info<AccessInfo>().atomic));
}

// Nothing here computes with what a wide load gives, so the loads of this tile and the next are in flight
// together.
Registers load_tile(ThreadCode& code, const Op& load, const Tile& tile) {
  Placement placement(code, load, tile);
  const auto& info = load.info<AccessInfo>();
  const OpId fill = tile_access_parts(code.function(), load).value;
  const std::vector<Run>& runs = placement.runs();
  const Registers fills(placement.run(), fill);
  const auto read = [&](size_t i, OpId guard) {
    if (code.is(guard, false)) return code.pack(fills, placement.each());
    return code.pack(code.load(placement.access_of(runs[i][0], guard), placement.run(), info),
                     placement.each());
  };
  std::vector<Registers> words;
  if (!placement.cuts_runs() && code.is(fill, false)) {
    for (const Run& run : runs)
      words.push_back(read(words.size(), placement.guard_of(run.front(), run.back())));
  } else {
    words.assign(runs.size(), code.pack(fills, placement.each()));
    for (Registers& some : words) some = add_variables(code, some);
    const auto whole = [&](size_t i, OpId guard) {
      if (code.is(fill, false)) return set_each(code, words[i], read(i, guard));
      code.when(guard, [&] { set_each(code, words[i], read(i, code.boolean(true))); });
    };
    const auto read_one = [&](const Access& access, OpId) {
      return code.select(access.guard, code.load(access, 1, info).front(), fill);
    };
    placement.for_each_run(whole, [&](size_t i) { placement.rotate(runs[i], words[i], read_one); });
    for (Registers& some : words) some = get_each(code, some);
  }
  Registers registers(runs.size() * placement.run());
  for (size_t i = 0; i < runs.size(); i++)
    put(registers, runs[i], code.unpack(words[i], tile.type, placement.each()));
  return registers;
}

void store_tile(ThreadCode& code, const Op& store, const Tile& tile) {
  Placement placement(code, store, tile);
  const auto whole = [&](size_t i, OpId guard) {
    if (code.is(guard, false)) return;
    const Run& run = placement.runs()[i];
    code.write(store, placement.access_of(run[0], guard), pick(tile.registers, run));
  };
  const auto write_one = [&](const Access& access, OpId value) {
    code.write(store, access, {&value, 1});
    return value;
  };
  placement.for_each_run(whole, [&](size_t i) {
    const Run& run = placement.runs()[i];
    placement.rotate(run, add_variables(code, code.pack(pick(tile.registers, run), placement.each())),
                     write_one);
  });
}

}  // namespace safecuda::codegen
