// Stores of accumulators through TMA.
//
// Each warp cuts its share into pieces of 16 rows and one swizzled panel, writes each to a buffer of its own
// in shared memory, and has one lane send it on. So no warp waits for another, nor for global memory.
#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "codegen/analysis/boxes.h"
#include "codegen/analysis/integers.h"
#include "codegen/analysis/uses.h"
#include "codegen/mma/swizzle.h"
#include "codegen/passes/rewrite.h"
#include "codegen/passes/scratch.h"
#include "codegen/pipelines/copies.h"
#include "codegen/pipelines/steps.h"
#include "codegen/tiles/layouts.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

constexpr int kPieceRows = 16;
constexpr int kFragment = 8;  // The side of the square in which each lane holds two neighbours.
constexpr int kLanesInRow = 4;
constexpr std::array kPanelBytes = {128, 64, 32};

// A warp that goes on to other work needs one buffer to fill while another drains. One that waits for them
// all gains from more.
constexpr int kLastingBuffers = 2;
constexpr int kBriefBuffers = 4;

struct StagedStore {
  OpId id;
  OpId tile;
  Group group;
  int columns = 0;                   // Of a piece.
  std::vector<Point> pieces{};       // Their corners, from the warp's.
  std::map<Point, int> registers{};  // By place, from the thread's first element.
  OpId loop{};                       // If any, the buffers last as long as it does.
  OpId storage{};
  bool may_repeat = false;  // Two trips may write one element, which takes a barrier between them.
};

bool has_fragment_lanes(const Layout& layout) {
  const std::vector<Point> threads = points_of(layout.threads, 2);
  for (size_t thread = 0; thread < threads.size(); thread++) {
    const int lane = static_cast<int>(thread % kWarpSize);
    const Point& first = threads[thread - lane];
    if (threads[thread] != Point{first[0] + lane / kLanesInRow, first[1] + lane % kLanesInRow * 2})
      return false;
  }
  return true;
}

// Finds the widest pieces that a warp holds whole.
bool cut_into_pieces(const Op& tile, StagedStore& store) {
  const Layout& layout = tile.layout;
  const std::vector<Point> places = points_of(layout.registers, 2);
  if (count_of(layout.threads) != store.group.threads || !has_fragment_lanes(layout) ||
      reach_of(layout.registers, 0) + reach_of(layout.threads, 0) >= tile.shape[0] ||
      reach_of(layout.registers, 1) + reach_of(layout.threads, 1) >= tile.shape[1] ||
      std::ssize(places) * store.group.threads != element_count(tile.shape)) {
    return false;
  }
  for (size_t i = 0; i < places.size(); i++) store.registers[places[i]] = static_cast<int>(i);
  for (const int bytes : kPanelBytes) {
    store.columns = bytes / size_of(tile.type);
    std::set<Point> corners;
    for (const Point& place : places) {
      if (place[0] % kFragment != 0 || place[1] % kFragment > 1) return false;
      corners.insert({place[0] / kPieceRows * kPieceRows, place[1] / store.columns * store.columns});
    }
    store.pieces.assign(corners.begin(), corners.end());
    if (corners.size() * kPieceRows * store.columns == places.size() * kWarpSize) return true;
  }
  return false;
}

// The tile that this one only converts, or else itself. Two conversions that stand by their Pack become one.
OpId before_cast(const Function& kernel, OpId tile) {
  const Op& op = kernel[tile];
  if (op.kind != OpKind::Map || op.operands.size() != 1 || kernel[op.operands[0]].layout != op.layout)
    return tile;
  const Region& body = op.regions[0];
  const Op& result = kernel[kernel[body.back()].operands[0]];
  return result.kind == OpKind::Convert && kernel[result.operands[0]].kind == OpKind::Element ? op.operands[0]
                                                                                              : tile;
}

class StoreWriter {
 public:
  StoreWriter(const Lowering& lowering, Writer& writer, const StagedStore& store, int buffers)
      : lowering_(lowering),
        kernel_(lowering.kernel),
        w_(writer),
        store_(store),
        tile_(kernel_[store.tile]),
        box_(kernel_[kernel_[store.id].operands[0]]),
        buffers_(buffers),
        swizzle_(store.columns * size_of(tile_.type)) {}

  void write() {
    values_ =
        add_results(w_, w_.add(OpKind::Split, Type::Void, {before_cast(kernel_, store_.tile)}, tile_.layout));
    staging_ =
        w_.matrix(store_.storage,
                  {.name = "the staging of a store", .element = tile_.type, .rank = 2, .swizzle = swizzle_},
                  store_.group.threads / kWarpSize * buffers_ * kPieceRows, store_.columns);
    lane_ = w_.lane();
    const OpId first =
        w_.both(w_.of_first_lane(add_rank(w_, store_.group), store_.group.threads), w_.i32(-kWarpSize));
    const OpId first_row = w_.times(w_.binary(OpKind::Div, first, kWarpSize), Wide{buffers_} * kPieceRows);
    const std::array corner = {add_thread_offset(w_, tile_.layout.threads, first, 0),
                               add_thread_offset(w_, tile_.layout.threads, first, 1)};
    const OpId suits = add_is_clipped_as_by_tma();
    const std::vector<OpId> origin = add_tensor_origin(w_, box_);

    for (size_t i = 0; i < store_.pieces.size(); i++) {
      const Point& piece = store_.pieces[i];
      const OpId row = w_.plus(first_row, i % buffers_ * kPieceRows);
      if (store_.loop || std::cmp_greater_equal(i, buffers_)) {
        w_.run(Instruction::TensorWaitRead, {}, buffers_ - 1);
        w_.sync_warp();
      }
      stage(piece, row);
      w_.run(Instruction::FenceProxy);
      w_.sync_warp();
      const std::array offsets = {w_.plus(corner[0], piece[0]), w_.plus(corner[1], piece[1])};
      w_.when(
          suits, [&] { w_.when(w_.elect(), [&] { send(row, origin, offsets); }); },
          [&] { copy_by_lanes(row, offsets); });
    }
  }

 private:
  OpId value_at(int row, int column) {
    return w_.convert(values_[store_.registers.at({row, column})], tile_.type);
  }

  void stage(const Point& piece, OpId row) {
    if (size_of(tile_.type) == 2) return stage_matrices(piece, row);
    const OpId lane_row = w_.plus(row, w_.binary(OpKind::Div, lane_, kLanesInRow));
    const OpId lane_column = w_.times(w_.binary(OpKind::Rem, lane_, kLanesInRow), 2);
    for (int down = 0; down < kPieceRows; down += kFragment) {
      for (int across = 0; across < store_.columns; across += kFragment) {
        w_.run(
            Instruction::StoreWide,
            {staging_, w_.boolean(true), w_.convert(w_.plus(lane_row, down), Type::I64),
             w_.convert(w_.plus(lane_column, across), Type::I64),
             value_at(piece[0] + down, piece[1] + across), value_at(piece[0] + down, piece[1] + across + 1)},
            2);
      }
    }
  }

  void stage_matrices(const Point& piece, OpId row) {
    const OpId lane_row = w_.plus(row, w_.binary(OpKind::Rem, lane_, kPieceRows));
    const OpId lane_column = w_.times(w_.binary(OpKind::Div, lane_, kPieceRows), kFragment);
    for (int across = 0; across < store_.columns; across += 2 * kFragment) {
      std::vector<OpId> operands = {
          store_.storage,
          add_shared_offset(w_, staging_, std::array{lane_row, w_.plus(lane_column, across)})};
      for (int matrix = 0; matrix < 4; matrix++) {
        const int y = piece[0] + matrix % 2 * kFragment;
        const int x = piece[1] + across + matrix / 2 * kFragment;
        operands.push_back(add_instruction(w_, {Instruction::Pack}, {value_at(y, x), value_at(y, x + 1)})[0]);
      }
      w_.run(Instruction::StoreMatrix, std::move(operands), 4);
    }
  }

  void send(OpId row, std::vector<OpId> operands, std::span<const OpId, 2> offsets) {
    const std::span<OpId> spanned = std::span(operands).last(2);
    for (size_t d = 0; d < 2; d++) spanned[d] = w_.plus(spanned[d], offsets[d]);
    operands.insert(operands.begin(), {store_.storage, w_.times(row, swizzle_)});
    add_instruction(w_,
                    {.instruction = Instruction::TensorStore,
                     .streaming = kernel_[store_.id].info<AccessInfo>().streaming,
                     .map = tensor_map_of(kernel_, box_.operands[0], {kPieceRows, store_.columns}, swizzle_)},
                    std::move(operands));
    w_.run(Instruction::TensorCommit);
  }

  // The rare way, so it is kept short. Its empty group keeps the count of buffers right.
  void copy_by_lanes(OpId row, std::span<const OpId, 2> offsets) {
    const Clipping clipping(w_, box_);
    w_.repeat(lane_, w_.i32(Wide{kPieceRows} * store_.columns), kWarpSize, [&](OpId element) {
      const std::vector<OpId> place = w_.digits(element, std::array{kPieceRows, store_.columns});
      std::vector<OpId> operands =
          clipping.access(w_, std::array{w_.plus(offsets[0], place[0]), w_.plus(offsets[1], place[1])});
      operands.push_back(w_.add(OpKind::Load, tile_.type,
                                {staging_, w_.boolean(true), w_.convert(w_.plus(row, place[0]), Type::I64),
                                 w_.convert(place[1], Type::I64)},
                                AccessInfo{}));
      w_.add(OpKind::Store, Type::Void, std::move(operands), kernel_[store_.id].info<AccessInfo>());
    });
    if (store_.may_repeat) w_.run(Instruction::FenceGlobal);
    w_.run(Instruction::TensorCommit);
  }

  // TMA cannot start before an array, knows only the array's own ends, and may overrun a row's to 16 bytes.
  OpId add_is_clipped_as_by_tma() {
    const BoxParts parts = box_parts(kernel_, box_);
    const std::span<const OpId> extents = array_parts(kernel_[parts.array]).extents;
    const size_t unspanned = extents.size() - 2;
    const int run = kWideAccessBytes / size_of(tile_.type);
    OpId holds = parts.guard;
    for (size_t d = 0; d < extents.size(); d++) {
      if (!stays_above_low(kernel_, box_, d))
        holds = w_.both(holds, w_.binary(OpKind::Le, parts.low[d], parts.origin[d]));
      if (stays_below_high(kernel_, box_, d)) continue;
      OpId ends_alike = are_equal(kernel_, parts.high[d], extents[d])
                            ? w_.boolean(true)
                            : w_.binary(OpKind::Eq, parts.high[d], extents[d]);
      if (d + 1 == extents.size() && !clips_whole_runs(lowering_, box_, run)) {
        ends_alike = w_.both(ends_alike, w_.equals(w_.binary(OpKind::And, extents[d], run - 1), 0));
      }
      if (integer_of(kernel_, ends_alike) == 1) continue;
      const OpId room = w_.plus(parts.high[d], d < unspanned ? -1 : -box_.shape[d - unspanned]);
      holds = w_.both(holds, w_.binary(OpKind::Or, ends_alike, w_.binary(OpKind::Le, parts.origin[d], room)));
    }
    return holds;
  }

  const Lowering& lowering_;
  Function& kernel_;
  Writer& w_;
  const StagedStore& store_;
  const Op& tile_;
  const Op& box_;
  int buffers_;
  int swizzle_;
  std::vector<OpId> values_;
  OpId staging_;
  OpId lane_;
};

class TensorStores {
 public:
  explicit TensorStores(const Lowering& lowering)
      : lowering_(lowering), kernel_(lowering.kernel), nesting_(kernel_) {}

  void lower() {
    walk_groups(kernel_, [&](OpId id, const Group& group) {
      if (kernel_[id].kind == OpKind::StoreTile) consider(id, group);
    });
    std::vector<ScratchWish> wishes;
    for (auto& [id, store] : stores_) wishes.push_back(declare_buffers(store));
    fit_scratch(lowering_, wishes);
    std::erase_if(stores_, [&](const auto& entry) { return drop_if_empty(entry.second); });
    if (stores_.empty()) return;
    for (const auto& [id, store] : stores_) add_waits(store);
    rewrite_ops(kernel_, [&](Builder& builder, OpId id, const Group&) {
      const auto found = stores_.find(id);
      if (found == stores_.end()) return id;
      Writer writer(builder);
      const StagedStore& store = found->second;
      const int64_t buffers = kernel_[store.storage].info<StorageInfo>().bytes / buffer_bytes(store);
      StoreWriter(lowering_, writer, store, static_cast<int>(buffers)).write();
      return OpId{};
    });
    erase_unused_relayouts();
  }

 private:
  OpId target_of(OpId store) const { return box_parts(kernel_, kernel_[kernel_[store].operands[0]]).storage; }

  OpTest touches_target_of(OpId store) const {
    return [this, target = target_of(store)](OpId id) {
      return touches(kernel_, kernel_[id], [&](OpId storage) { return storage == target; });
    };
  }

  void consider(OpId id, const Group& group) {
    const Op& op = kernel_[id];
    StagedStore store = {.id = id, .tile = op.operands[1], .group = group};
    while (kernel_[store.tile].kind == OpKind::Relayout) store.tile = kernel_[store.tile].operands[0];
    const Op& tile = kernel_[store.tile];
    // Ordinary accesses to the same array would need fences between the two ways to memory, and so would
    // whatever may publish the result.
    const auto is_other_access = [&, touches_it = touches_target_of(id)](OpId other) {
      const auto* access = std::get_if<AccessInfo>(&kernel_[other].attribute);
      const bool publishes =
          kernel_[other].kind == OpKind::Asm || (access != nullptr && access->order >= MemoryOrder::Release);
      return publishes || (other != id && touches_it(other));
    };
    // The end of a cluster's ring is no operation before which a wait could stand.
    const auto is_cluster = [&](OpId other) { return is_cluster_ring(kernel_[other]); };
    const std::vector<OpId> loops = loops_around(id);
    if (tile.shape.size() != 2 || size_of(tile.type) > 4 || tile.type == Type::Bool ||
        !group.is_made_of(kWarpSize) || op.info<AccessInfo>().unsafe ||
        !suits_tensor_map(lowering_, kernel_[op.operands[0]]) || !cut_into_pieces(tile, store) ||
        contains(kernel_, kernel_.body, is_other_access) || contains(kernel_, loops, is_cluster)) {
      return;
    }
    store.loop = lasting_loop(id);
    store.may_repeat = contains(kernel_, loops, [&](OpId other) { return orders_memory(kernel_[other]); });
    stores_.emplace(id, std::move(store));
  }

  std::vector<OpId> loops_around(OpId id) const {
    std::vector<OpId> loops = nesting_.ancestors(id);
    std::erase_if(loops, [&](OpId outer) { return !is_loop(kernel_[outer].kind); });
    return loops;
  }

  // The outermost loop of the store's own group and budget. Buffers in a loop that makes a ring take its
  // bytes.
  OpId lasting_loop(OpId id) const {
    OpId loop;
    for (const OpId outer : nesting_.ancestors(id)) {
      const Op& op = kernel_[outer];
      if (op.kind == OpKind::Invoke || (op.kind == OpKind::Call && op.info<CallInfo>().shared_budget) ||
          contains(kernel_, outer, [&](OpId inner) { return kernel_[inner].kind == OpKind::Pipeline; })) {
        break;
      }
      if (is_loop(op.kind)) loop = outer;
    }
    return loop;
  }

  // One for each warp.
  int64_t buffer_bytes(const StagedStore& store) const {
    return int64_t{store.group.threads} / kWarpSize * kPieceRows * store.columns *
           size_of(kernel_[store.tile].type);
  }

  ScratchWish declare_buffers(StagedStore& store) {
    const OpId user = store.loop ? store.loop : store.id;
    Region& region = nesting_.region(user);
    const Span span = kernel_[store.id].span;
    insert_at(kernel_, region, position_of(region, user), span,
              [&](Writer& w) { store.storage = begin_scratch(w, "the buffers of `store`", 0); });
    auto& info = kernel_[store.storage].info<StorageInfo>();
    info.brief = !store.loop;
    info.alignment = kSwizzleRows * store.columns * size_of(kernel_[store.tile].type);
    if (!store.loop) insert_at(kernel_, region, position_of(region, user) + 1, span, end_scratch);

    ScratchWish wish = {store.storage, {}};
    for (int buffers = store.loop ? kLastingBuffers : kBriefBuffers; buffers > 0; buffers--) {
      if (store.pieces.size() % buffers == 0) wish.sizes.push_back(buffers * buffer_bytes(store));
    }
    wish.sizes.push_back(0);
    return wish;
  }

  bool drop_if_empty(const StagedStore& store) {
    const bool is_empty = kernel_[store.storage].info<StorageInfo>().bytes == 0;
    if (is_empty) std::erase(nesting_.region(store.loop ? store.loop : store.id), store.storage);
    return is_empty;
  }

  void add_waits(const StagedStore& store) {
    const auto await_reads = [](Writer& w) { w.run(Instruction::TensorWaitRead); };
    const OpId user = store.loop ? store.loop : store.id;
    Region& region = nesting_.region(user);
    insert_at(kernel_, region, position_of(region, user) + 1, kernel_[store.id].span, await_reads);
    if (store.loop) {
      const std::vector<OpId> exits = exits_from(kernel_, {store.loop});
      insert_before_each(
          kernel_, kernel_[store.loop].regions[0],
          [&](OpId id) { return std::ranges::count(exits, id) != 0; }, await_reads);
    }
    if (store.may_repeat) {
      insert_before_each(
          kernel_, kernel_[loops_around(store.id).back()].regions[0],
          [&](OpId id) { return orders_memory(kernel_[id]); },
          [](Writer& w) { w.run(Instruction::TensorWait); });
    }
  }

  void erase_unused_relayouts() {
    std::set<OpId> used;
    walk(kernel_, kernel_.body,
         [&](OpId id) { used.insert(kernel_[id].operands.begin(), kernel_[id].operands.end()); });
    erase_ops(kernel_, kernel_.body,
              [&](OpId id) { return kernel_[id].kind == OpKind::Relayout && !used.contains(id); });
  }

  const Lowering& lowering_;
  Function& kernel_;
  Nesting nesting_;
  std::map<OpId, StagedStore> stores_;
};

}  // namespace

void store_through_tma(const Lowering& lowering) {
  if (lowering.target.has_tma() && !lowering.is_frugal()) TensorStores(lowering).lower();
}

}  // namespace safecuda::codegen
