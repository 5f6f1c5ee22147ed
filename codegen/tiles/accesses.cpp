#include "codegen/tiles/accesses.h"

#include <algorithm>

#include "codegen/analysis/boxes.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

// An origin this far out is outside every array, and differences from it cannot wrap.
constexpr int64_t kFarthestOrigin = int64_t{1} << 62;

OpId clamp(ThreadCode& code, OpId value, int64_t low, int64_t high) {
  return code.binary(OpKind::Min, code.binary(OpKind::Max, value, code.integer(Type::I64, low)),
                     code.integer(Type::I64, high));
}

OpId tame_origin(ThreadCode& code, OpId origin) {
  const Op& op = code.kernel()[origin];
  const bool is_narrow = op.kind == OpKind::Convert && is_integer(code.kernel()[op.operands[0]].type) &&
                         size_of(code.kernel()[op.operands[0]].type) < 8;
  const bool is_near = op.range && op.range->low >= -kFarthestOrigin && op.range->high <= kFarthestOrigin;
  return is_narrow || is_near ? origin : clamp(code, origin, -kFarthestOrigin, kFarthestOrigin);
}

// The box's guard, and that its origin is within bounds in the dimensions that it does not span.
OpId outer_guard(ThreadCode& code, const Op& box) {
  const BoxParts parts = box_parts(code.kernel(), box);
  OpId guard = parts.guard;
  for (size_t d = 0; d < parts.origin.size() - box.shape.size(); d++) {
    if (!stays_above_low(code.kernel(), box, d))
      guard = code.both(guard, code.binary(OpKind::Le, parts.low[d], parts.origin[d]));
    if (!stays_below_high(code.kernel(), box, d))
      guard = code.both(guard, code.binary(OpKind::Lt, parts.origin[d], parts.high[d]));
  }
  return guard;
}

void add_atomic(ThreadCode& code, Registers access, OpId value, const AccessInfo& info) {
  access.push_back(value);
  const Type type = info.atomic == AtomicKind::Store ? Type::Void : code.kernel()[value].type;
  code.builder().add(OpKind::Atomic, type, std::move(access), info);
}

using Run = std::vector<int>;  // The numbers of its registers.

// A tile laid over a Box.
class Placement {
 public:
  Placement(const Lowering& lowering, ThreadCode& code, const Op& access, const Tile& tile)
      : code_(code),
        tile_(tile),
        box_(code.kernel()[access.operands[0]]),
        parts_(box_parts(code.kernel(), box_)),
        run_(std::min(widest_tile_run(lowering, access), run_of(tile.layout, last()))),
        runs_(runs_of(tile.layout, tile.shape.size(), last(), run_)),
        points_(tile.points()),
        guard_(outer_guard(code, box_)) {
    if (access.kind != OpKind::LoadTile) guard_ = code.both(guard_, code.is_first_copy(tile.layout.threads));
    for (int axis = 0; axis <= last(); axis++) {
      const OpId offset = code.convert(code.thread_offset(tile.layout.threads, axis), Type::I64);
      axes_.push_back({.start = code.binary(OpKind::Add, parts_.origin[dimension_of(axis)], offset)});
    }
    cuts_runs_ = !clips_whole_runs(lowering, box_, run_);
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
  void rotate(const Run& run, const Registers& words, const std::function<OpId(Registers, OpId)>& step) {
    const OpId loop =
        code_.builder().add(OpKind::For, Type::I32, {code_.number(0), code_.number(run_), code_.number(1)},
                            LoopInfo{.counter = "element", .unroll = 1});
    code_.within(loop, 0, [&] {
      const AxisPlace& place = axes_.back();
      const OpId offset = code_.plus(loop, points_[run[0]].back());
      OpId guard = place.low ? code_.binary(OpKind::Le, past(place.low, last()), offset) : code_.truth(true);
      if (place.high) guard = code_.both(guard, code_.binary(OpKind::Lt, offset, past(place.high, last())));
      Registers access = access_of(run[0], guard);
      access.back() = code_.binary(OpKind::Add, access.back(), code_.convert(loop, Type::I64));

      Registers values = code_.unpack(code_.get(words), tile_.type, each());
      values[0] = step(std::move(access), values[0]);
      std::ranges::rotate(values, values.begin() + 1);
      code_.set(words, code_.pack(values, each()));
    });
  }

  // Whether one register is past the low edges, and another of its run before the high ones.
  OpId guard_of(int first, int final) {
    OpId guard = guard_;
    for (int axis = 0; axis <= last(); axis++) {
      const AxisPlace& place = axes_[axis];
      const int offset = points_[final][axis];
      guard = code_.both(guard, place.high && offset < tile_.shape[axis]
                                    ? code_.binary(OpKind::Lt, code_.number(offset), past(place.high, axis))
                                    : code_.is_inside(tile_, axis, offset));
      if (place.low)
        guard = code_.both(
            guard, code_.binary(OpKind::Le, past(place.low, axis), code_.number(points_[first][axis])));
    }
    return guard;
  }

  Registers access_of(int number, OpId guard) {
    Registers access{parts_.array, guard};
    access.insert(access.end(), parts_.origin.begin(), parts_.origin.end() - last() - 1);
    for (int axis = 0; axis <= last(); axis++) {
      const int offset = points_[number][axis];
      access.push_back(code_.binary(OpKind::Add, axes_[axis].start, code_.integer(Type::I64, offset)));
    }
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
    return {stays_above_low(code_.kernel(), box_, d) ? OpId{} : to(parts_.low[d]),
            stays_below_high(code_.kernel(), box_, d) ? OpId{} : to(parts_.high[d])};
  }

  void find_edges() {
    for (int axis = 0; axis <= last(); axis++) {
      const auto within_tile = [&](OpId distance) {
        return distance ? code_.convert(clamp(code_, distance, 0, tile_.shape[axis]), Type::I32) : OpId{};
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
    OpId interior = code_.truth(true);
    for (int axis = 0; axis <= last(); axis++) {
      const auto [low, high] = distances(axis);
      if (low) interior = code_.both(interior, code_.binary(OpKind::Le, low, code_.integer(Type::I64, 0)));
      if (high)
        interior =
            code_.both(interior, code_.binary(OpKind::Le, code_.integer(Type::I64, tile_.shape[axis]), high));
    }
    return interior;
  }

  OpId is_cut(const Run& run) {
    const OpId is_whole = guard_of(run.front(), run.back());
    return code_.both(guard_of(run.back(), run.front()), code_.unary(OpKind::Not, Type::Bool, is_whole));
  }

  OpId has_edge_within_a_run() {
    OpId bits = code_.number(0);
    for (const OpId bound : {axes_.back().low, axes_.back().high}) {
      if (bound) bits = code_.binary(OpKind::Or, bits, bound);
    }
    return code_.binary(OpKind::Ne, code_.binary(OpKind::And, bits, code_.number(run_ - 1)), code_.number(0));
  }

  ThreadCode& code_;
  const Tile& tile_;
  const Op& box_;
  BoxParts parts_;
  int run_;
  std::vector<Run> runs_;
  std::vector<Point> points_;
  OpId guard_;
  std::vector<AxisPlace> axes_;
  bool cuts_runs_ = false;
};

// Nothing here computes with what a wide load gives, so the loads of this tile and the next are in flight
// together.
class Loader {
 public:
  Loader(const Lowering& lowering, ThreadCode& code, const Op& load, const Tile& tile)
      : code_(code),
        placement_(lowering, code, load, tile),
        info_(load.info<AccessInfo>()),
        type_(tile.type),
        fill_(load.operands[1]),
        each_(placement_.each()) {}

  Registers load() {
    const std::vector<Run>& runs = placement_.runs();
    const bool is_plain = !placement_.cuts_runs() && code_.is(fill_, false);
    const std::vector<Registers> words = is_plain ? load_plainly() : load_through_variables();
    Registers registers(runs.size() * placement_.run());
    for (size_t i = 0; i < runs.size(); i++) {
      const Registers values = code_.unpack(words[i], type_, each_);
      for (size_t k = 0; k < values.size(); k++) registers[runs[i][k]] = values[k];
    }
    return registers;
  }

 private:
  Registers read_words(const Run& run, OpId guard) {
    const int count = placement_.run();
    return code_.pack(code_.is(guard, false) ? Registers(count, fill_)
                                             : code_.load(placement_.access_of(run[0], guard), count, info_),
                      each_);
  }

  std::vector<Registers> load_plainly() {
    std::vector<Registers> words;
    for (const Run& run : placement_.runs())
      words.push_back(read_words(run, placement_.guard_of(run.front(), run.back())));
    return words;
  }

  std::vector<Registers> load_through_variables() {
    const std::vector<Run>& runs = placement_.runs();
    std::vector<Registers> words(runs.size(), code_.pack(Registers(placement_.run(), fill_), each_));
    for (Registers& some : words) some = code_.variables(some);
    const auto whole = [&](size_t i, OpId guard) {
      if (code_.is(fill_, false)) return code_.set(words[i], read_words(runs[i], guard));
      code_.when(guard, [&] { code_.set(words[i], read_words(runs[i], code_.truth(true))); });
    };
    const auto read_one = [&](const Registers& access, OpId) {
      return code_.select(access[1], code_.load(access, 1, info_)[0], fill_);
    };
    placement_.for_each_run(whole, [&](size_t i) { placement_.rotate(runs[i], words[i], read_one); });
    for (Registers& some : words) some = code_.get(some);
    return words;
  }

  ThreadCode& code_;
  Placement placement_;
  const AccessInfo& info_;
  Type type_;
  OpId fill_;
  int each_;
};

// The accesses of a Gather or a Scatter, one for each register.
std::vector<Registers> indexed_accesses(ThreadCode& code, const Op& op, const Tile& tile,
                                        std::span<const Registers> offsets) {
  const Op& box = code.kernel()[op.operands[0]];
  const BoxParts parts = box_parts(code.kernel(), box);
  const size_t outer = parts.origin.size() - offsets.size();
  OpId guard = outer_guard(code, box);
  if (op.kind == OpKind::Scatter) guard = code.both(guard, code.is_first_copy(tile.layout.threads));
  std::vector<Registers> accesses;
  for (const Point& point : tile.points()) {
    Registers access{parts.array, code.both(guard, code.is_inside(tile, point))};
    for (size_t d = 0; d < outer; d++) access.push_back(parts.origin[d]);
    for (size_t d = outer; d < parts.origin.size(); d++) {
      const OpId origin = tame_origin(code, parts.origin[d]);
      const OpId offset = offsets[d - outer][accesses.size()];
      const OpId above = code.binary(OpKind::Le, code.binary(OpKind::Sub, parts.low[d], origin), offset);
      const OpId below = code.binary(OpKind::Lt, offset, code.binary(OpKind::Sub, parts.high[d], origin));
      access[1] = code.both(access[1], code.both(above, below));
      access.push_back(code.binary(OpKind::Add, origin, offset));
    }
    accesses.push_back(std::move(access));
  }
  return accesses;
}

}  // namespace

int widest_tile_run(const Lowering& lowering, const Op& access) {
  if (access.kind == OpKind::AtomicTile) return 1;
  const Op& box = lowering.kernel[access.operands[0]];
  // No run is part padding.
  return std::min(widest_run(lowering, box), box.shape.back() & -box.shape.back());
}

Registers load_tile(const Lowering& lowering, ThreadCode& code, const Op& load, const Tile& tile) {
  return Loader(lowering, code, load, tile).load();
}

void store_tile(const Lowering& lowering, ThreadCode& code, const Op& store, const Tile& tile) {
  Placement placement(lowering, code, store, tile);
  const auto& info = store.info<AccessInfo>();
  const auto whole = [&](size_t i, OpId guard) {
    if (code.is(guard, false)) return;
    const Run& run = placement.runs()[i];
    Registers access = placement.access_of(run[0], guard);
    if (store.kind == OpKind::AtomicTile)
      return add_atomic(code, std::move(access), tile.registers[run[0]], info);
    code.store(std::move(access), pick(tile.registers, run), info);
  };
  const auto write_one = [&](Registers access, OpId value) {
    code.store(std::move(access), {&value, 1}, info);
    return value;
  };
  placement.for_each_run(whole, [&](size_t i) {
    const Run& run = placement.runs()[i];
    placement.rotate(run, code.variables(code.pack(pick(tile.registers, run), placement.each())), write_one);
  });
}

Registers gather_tile(ThreadCode& code, const Op& gather, const Tile& tile,
                      std::span<const Registers> offsets) {
  Registers registers;
  for (Registers& access : indexed_accesses(code, gather, tile, offsets)) {
    registers.push_back(code.load(std::move(access), 1, gather.info<AccessInfo>())[0]);
  }
  return registers;
}

void scatter_tile(ThreadCode& code, const Op& scatter, const Tile& tile, std::span<const Registers> offsets) {
  const std::vector<Registers> accesses = indexed_accesses(code, scatter, tile, offsets);
  for (size_t i = 0; i < accesses.size(); i++) {
    add_atomic(code, accesses[i], tile.registers[i], scatter.info<AccessInfo>());
  }
}

}  // namespace safecuda::codegen
