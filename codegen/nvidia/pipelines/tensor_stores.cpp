// Stores and atomic additions of accumulators through TMA.
//
// Each warp cuts its share into pieces of 16 rows and one swizzled panel, writes each to a buffer of its own
// in shared memory, and has one lane send it on. So no warp waits for another, nor for global memory.
#include <array>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "codegen/analysis/integers.h"
#include "codegen/layout/algebra.h"
#include "codegen/nvidia/instructions.h"
#include "codegen/nvidia/pipelines/copies.h"
#include "codegen/nvidia/pipelines/passes.h"
#include "codegen/nvidia/swizzle.h"
#include "codegen/passes/rewrite.h"
#include "codegen/passes/scratch.h"
#include "codegen/products/loads.h"

namespace safecuda::codegen {
namespace {

// A warp that goes on to other work needs one buffer to fill while another drains. One that waits for them
// all gains from more.
constexpr int kLastingBuffers = 2;
constexpr int kBriefBuffers = 4;

struct StagedStore {
  OpId id;
  OpId tile;
  Type type;  // Of the array.
  ThreadGroup group;
  int columns = 0;                   // Of a piece.
  std::vector<Point> pieces{};       // Their corners, from the warp's.
  std::map<Point, int> registers{};  // By place, from the thread's first element.
  OpId loop{};                       // If any, the buffers last as long as it does.
  OpId storage{};
  bool may_repeat = false;  // Two trips may write one element, which takes a barrier between them.

  OpId user() const { return loop ? loop : id; }  // Of the buffers.
};

// Whether each few lanes hold neighbouring pairs of one row, as in a fragment of sums.
bool has_fragment_lanes(const Layout& layout) {
  const Digits fragment = {{kLanesInLine, 1, 2}, {kMatrixLines, 0, 1}};
  return merged(split_lanes(layout.threads, kWarpSize).lanes) == fragment;
}

// Finds the widest pieces that a warp holds whole.
bool cut_into_pieces(const Op& tile, StagedStore& store) {
  const Layout& layout = tile.layout;
  const std::vector<Point> places = points_of(layout.registers, 2);
  if (count_of(layout.threads) != store.group.threads || !has_fragment_lanes(layout) ||
      reach_of(layout.registers, 0) + reach_of(layout.threads, 0) >= tile.shape[0] ||
      reach_of(layout.registers, 1) + reach_of(layout.threads, 1) >= tile.shape[1] ||
      std::ssize(places) * store.group.threads != element_count(tile.shape))
    return false;
  for (size_t i = 0; i < places.size(); i++) store.registers[places[i]] = static_cast<int>(i);
  for (const int bytes : kSwizzleBytes) {
    store.columns = bytes / size_of(store.type);
    std::set<Point> corners;
    for (const Point& place : places) {
      if (place[0] % kMatrixLines != 0 || place[1] % kMatrixLines > 1) return false;
      corners.insert({place[0] / kFragmentRows * kFragmentRows, place[1] / store.columns * store.columns});
    }
    store.pieces.assign(corners.begin(), corners.end());
    if (corners.size() * kFragmentRows * store.columns == places.size() * kWarpSize) return true;
  }
  return false;
}

bool is_cast(const Function& kernel, const Op& op) {
  if (op.kind != OpKind::Map || op.operands.size() != 1 || kernel[op.operand()].layout != op.layout)
    return false;
  const Op& result = kernel[yield_of(kernel, op.body())];
  return result.kind == OpKind::Convert && kernel[result.operand()].kind == OpKind::Element;
}

// The tile whose rows these are, but for one conversion. Two conversions that stand by their Pack become one.
OpId source_of_rows(const Function& kernel, OpId tile, bool may_convert = true) {
  const Op& op = kernel[tile];
  if (op.kind == OpKind::Relayout || keeps_rows(kernel, op))
    return source_of_rows(kernel, op.operand(), may_convert);
  if (!may_convert || !is_cast(kernel, op)) return tile;
  // One that stays in the layout of its fragments is better than one in any other.
  const OpId source = source_of_rows(kernel, op.operand(), false);
  return kernel[source].shape.size() == 2 && has_fragment_lanes(kernel[source].layout) ? source : tile;
}

class StoreWriter {
 public:
  StoreWriter(const Lowering& lowering, Builder& b, const StagedStore& store, int buffers)
      : lowering_(lowering), b_(b), store_(store), buffers_(buffers) {}

  void write() {
    values_ = add_split(b_, store_.tile, tile_.layout);
    staging_ =
        add_matrix(b_, store_.storage,
                   {.name = "the staging of a store", .element = store_.type, .rank = 2, .swizzle = swizzle_},
                   store_.group.threads / kWarpSize * buffers_ * kFragmentRows, store_.columns);
    lane_ = add_lane(b_);
    const int threads = store_.group.threads;
    const OpId rank = shuffle_number(b_, ShuffleKind::Index, add_rank(b_, store_.group), threads);
    const OpId first = b_.binary(OpKind::And, rank, -kWarpSize);
    const OpId first_row = b_.times(b_.binary(OpKind::Div, first, kWarpSize), Wide{buffers_} * kFragmentRows);
    const std::array corner = {add_thread_offset(b_, tile_.layout.threads, first, 0),
                               add_thread_offset(b_, tile_.layout.threads, first, 1)};
    const OpId suits = adds_ ? b_.boolean(true) : add_is_clipped_as_by_tma();
    const Registers origin = add_tensor_origin(b_, box_);

    for (size_t i = 0; i < store_.pieces.size(); i++) {
      const Point& piece = store_.pieces[i];
      const OpId row = b_.plus(first_row, i % buffers_ * kFragmentRows);
      if (store_.loop || std::cmp_greater_equal(i, buffers_)) {
        issue(b_, Instruction::TensorWaitRead, {}, buffers_ - 1);
        sync_warp(b_);
      }
      stage(piece, row);
      issue(b_, Instruction::FenceProxy);
      sync_warp(b_);
      const std::array offsets = {b_.plus(corner[0], piece[0]), b_.plus(corner[1], piece[1])};
      b_.when(
          suits, [&] { b_.when(issue(b_, Instruction::Elect).front(), [&] { send(row, origin, offsets); }); },
          [&] { copy_by_lanes(row, offsets); });
    }
  }

 private:
  OpId value_at(int row, int column) {
    return b_.convert(values_[store_.registers.at({row, column})], store_.type);
  }

  void stage(const Point& piece, OpId row) {
    if (size_of(store_.type) == 2) return stage_matrices(piece, row);
    const OpId lane_row = b_.plus(row, b_.binary(OpKind::Div, lane_, kLanesInLine));
    const OpId lane_column = b_.times(b_.binary(OpKind::Rem, lane_, kLanesInLine), 2);
    for (int down = 0; down < kFragmentRows; down += kMatrixLines) {
      for (int across = 0; across < store_.columns; across += kMatrixLines) {
        const OpId y = b_.convert(b_.plus(lane_row, down), Type::I64);
        const Access first = add_plain_access(b_, staging_, {y, b_.plus(lane_column, across)});
        const Registers pair = {value_at(piece[0] + down, piece[1] + across),
                                value_at(piece[0] + down, piece[1] + across + 1)};
        lowering_.backend.store(b_, first, pair, {});
      }
    }
  }

  void stage_matrices(const Point& piece, OpId row) {
    const OpId lane_row = b_.plus(row, b_.binary(OpKind::Rem, lane_, kFragmentRows));
    const OpId lane_column = b_.times(b_.binary(OpKind::Div, lane_, kFragmentRows), kMatrixLines);
    for (int across = 0; across < store_.columns; across += 2 * kMatrixLines) {
      Registers operands = {
          store_.storage,
          add_shared_offset(b_, staging_, std::array{lane_row, b_.plus(lane_column, across)})};
      for (int matrix = 0; matrix < 4; matrix++) {
        const int y = piece[0] + matrix % 2 * kMatrixLines;
        const int x = piece[1] + across + matrix / 2 * kMatrixLines;
        operands.push_back(lowering_.backend.pack(b_, {value_at(y, x), value_at(y, x + 1)}));
      }
      issue(b_, Instruction::StoreMatrix, std::move(operands), 4);
    }
  }

  void send(OpId row, Registers operands, std::span<const OpId, 2> offsets) {
    add_to_last(b_, operands, offsets_in_source(b_, box_.shape, offsets));
    operands.insert(operands.begin(), {store_.storage, b_.times(row, swizzle_)});
    const int map = tensor_map_of(kernel_, box_, {kFragmentRows, store_.columns}, swizzle_, adds_);
    const bool streaming = kernel_[store_.id].info<AccessInfo>().streaming;
    add_instruction(b_, {.instruction = Instruction::TensorStore, .streaming = streaming, .map = map},
                    operands);
    issue(b_, Instruction::TensorCommit);
  }

  // The rare way, so it is kept short. Its empty group keeps the count of buffers right.
  void copy_by_lanes(OpId row, std::span<const OpId, 2> offsets) {
    const Clipping clipping(b_, box_);
    add_rolled_loop(b_, lane_, b_.i32(Wide{kFragmentRows} * store_.columns), kWarpSize, [&](OpId element) {
      const Registers place = digits_of(b_, element, std::array{kFragmentRows, store_.columns});
      const std::array in_tile = {b_.plus(offsets[0], place[0]), b_.plus(offsets[1], place[1])};
      const Access to = clipping.access(b_, offsets_in_source(b_, box_.shape, in_tile));
      const Access from = add_plain_access(b_, staging_, {b_.plus(row, place[0]), place[1]});
      lowering_.backend.store(b_, to, lowering_.backend.load(b_, from, 1, {}),
                              kernel_[store_.id].info<AccessInfo>());
    });
    if (store_.may_repeat) issue(b_, Instruction::FenceGlobal);
    issue(b_, Instruction::TensorCommit);
  }

  // TMA cannot start before an array, knows only the array's own ends, and may overrun a row's to 16 bytes.
  OpId add_is_clipped_as_by_tma() {
    const BoxParts parts = box_parts(kernel_, box_);
    const Operands extents = array_parts(kernel_[parts.array]).extents;
    const size_t unspanned = extents.size() - box_.shape.size();
    const int run = kWideAccessBytes / size_of(store_.type);
    OpId holds = parts.guard;
    for (size_t d = 0; d < extents.size(); d++) {
      if (!stays_above_low(kernel_, box_, d))
        holds = b_.both(holds, b_.binary(OpKind::Le, parts.low[d], parts.origin[d]));
      if (stays_below_high(kernel_, box_, d)) continue;
      OpId ends_alike = are_equal(kernel_, parts.high[d], extents[d])
                            ? b_.boolean(true)
                            : b_.binary(OpKind::Eq, parts.high[d], extents[d]);
      if (d + 1 == extents.size() && !clips_whole_runs(kernel_, lowering_.variant, box_, run))
        ends_alike = b_.both(ends_alike, b_.equals(b_.binary(OpKind::And, extents[d], run - 1), 0));
      if (constant_integer(kernel_, ends_alike) == 1) continue;
      const OpId room = b_.plus(parts.high[d], d < unspanned ? -1 : -box_.shape[d - unspanned]);
      holds = b_.both(holds, b_.either(ends_alike, b_.binary(OpKind::Le, parts.origin[d], room)));
    }
    return holds;
  }

  const Lowering& lowering_;
  Function& kernel_ = lowering_.kernel;
  Builder& b_;
  const StagedStore& store_;
  const Op& tile_ = kernel_[store_.tile];
  const Op& box_ = box_of(kernel_, kernel_[store_.id]);
  bool adds_ = kernel_[store_.id].kind == OpKind::AtomicTile;
  int buffers_;
  int swizzle_ = store_.columns * size_of(store_.type);
  Registers values_;
  OpId staging_;
  OpId lane_;
};

class TensorStores {
 public:
  explicit TensorStores(const Lowering& lowering)
      : lowering_(lowering), kernel_(lowering.kernel), nesting_(kernel_) {}

  void lower() {
    walk_groups(kernel_, [&](OpId id, const ThreadGroup& group) {
      if (kernel_[id].kind == OpKind::StoreTile || is_bulk_addition(kernel_[id])) consider(id, group);
    });
    std::vector<ScratchRequest> requests;
    for (auto& [id, store] : stores_) requests.push_back(declare_buffers(store));
    fit_scratch(lowering_, requests);
    std::erase_if(stores_, [&](const auto& entry) { return drop_if_empty(entry.second); });
    if (stores_.empty()) return;
    for (const auto& [id, store] : stores_) add_waits(store);
    rewrite_ops(kernel_, [&](Builder& b, OpId id, const ThreadGroup&) {
      const auto found = stores_.find(id);
      if (found == stores_.end()) return id;
      const StagedStore& store = found->second;
      const int64_t buffers = kernel_[store.storage].info<StorageInfo>().bytes / buffer_bytes(store);
      StoreWriter(lowering_, b, store, static_cast<int>(buffers)).write();
      return OpId{};
    });
    erase_unused(kernel_, [&](OpId id) {
      const Op& op = kernel_[id];
      return op.kind == OpKind::Relayout || op.kind == OpKind::Reshape || is_cast(kernel_, op);
    });
  }

 private:
  // Additions by TMA and by threads need not be atomic to each other, so TMA must be able to make all of
  // them.
  bool is_bulk_addition(const Op& op) const {
    if (op.kind != OpKind::AtomicTile || op.info<AccessInfo>().atomic != AtomicKind::Add) return false;
    const Op& box = box_of(kernel_, op);
    const BoxParts parts = box_parts(kernel_, box);
    const int run = kWideAccessBytes / size_of(array_info(kernel_, box).element);
    const auto starts_inside = [&](size_t d) { return stays_above_low(kernel_, box, d); };
    return lowering_.backend.widest_update(lowering_, parts.array, AtomicKind::Add) > 1 &&
           constant_integer(kernel_, parts.guard) == 1 && is_bounded_by_array(kernel_, box) &&
           std::ranges::all_of(std::views::iota(size_t{0}, parts.origin.size()), starts_inside) &&
           clips_whole_runs(kernel_, lowering_.variant, box, run);
  }

  void consider(OpId id, const ThreadGroup& group) {
    const Op& op = kernel_[id];
    const TileAccessParts parts = tile_access_parts(kernel_, op);
    const auto is_target = [&](OpId storage) { return storage == storage_under(kernel_, parts.box); };
    StagedStore store = {id, source_of_rows(kernel_, parts.value), kernel_[parts.value].type, group};
    if (!axis_of_rows(kernel_[parts.box].shape)) return;
    const Op& tile = kernel_[store.tile];
    // Ordinary accesses to the same array would need fences between the two ways to memory, and so would
    // whatever may publish the result.
    const auto is_other_access = [&](OpId other) {
      const auto* access = std::get_if<AccessInfo>(&kernel_[other].attribute);
      const bool publishes =
          kernel_[other].kind == OpKind::Asm || (access != nullptr && access->order >= MemoryOrder::Release);
      return publishes || (other != id && touches(kernel_, other, is_target));
    };
    // The end of a cluster's ring is no operation before which a wait could stand.
    const auto is_cluster = [&](OpId other) { return is_cluster_ring(kernel_[other]); };
    const std::vector<OpId> loops = nesting_.loops(id);
    if (tile.shape.size() != 2 || size_of(store.type) > kRegisterBytes || store.type == Type::Bool ||
        !group.is_made_of(kWarpSize) || op.info<AccessInfo>().unsafe ||
        !suits_tensor_map(lowering_, kernel_[parts.box]) || !cut_into_pieces(tile, store) ||
        contains(kernel_, kernel_.body, is_other_access) || may_precede_arrival(id) ||
        contains(kernel_, loops, is_cluster))
      return;
    store.loop = lasting_loop(id);
    store.may_repeat = contains(kernel_, loops, [&](OpId other) { return orders_memory(kernel_[other]); });
    stores_.emplace(id, std::move(store));
  }

  // An arrival publishes it too, to a group that may then make the same store.
  bool may_precede_arrival(OpId id) const {
    for (; id; id = nesting_.parent(id)) {
      if (contains(kernel_, nesting_.after(id), OpKind::Arrive) ||
          (is_loop(kernel_[id].kind) && contains(kernel_, kernel_[id].body(), OpKind::Arrive)))
        return true;
    }
    return false;
  }

  // The outermost loop of the store's own group and budget. Buffers in a loop that makes a ring take its
  // bytes.
  OpId lasting_loop(OpId id) const {
    OpId loop;
    for (const OpId outer : nesting_.ancestors(id)) {
      const Op& op = kernel_[outer];
      if (op.kind == OpKind::Invoke || (op.kind == OpKind::Call && op.info<CallInfo>().shared_budget) ||
          contains(kernel_, {&outer, 1}, OpKind::Pipeline))
        break;
      if (is_loop(op.kind)) loop = outer;
    }
    return loop;
  }

  // One for each warp.
  int64_t buffer_bytes(const StagedStore& store) const {
    return int64_t{store.group.threads} / kWarpSize * kFragmentRows * store.columns * size_of(store.type);
  }

  ScratchRequest declare_buffers(StagedStore& store) {
    Region& region = nesting_.region(store.user());
    const Span span = kernel_[store.id].span;
    insert_at(kernel_, region, position_of(region, store.user()), span,
              [&](Builder& b) { store.storage = begin_scratch(b, "the buffers of `store`", 0); });
    auto& info = kernel_[store.storage].info<StorageInfo>();
    info.brief = !store.loop;
    info.alignment = kSwizzleRows * store.columns * size_of(store.type);
    if (!store.loop) insert_at(kernel_, region, position_of(region, store.user()) + 1, span, end_scratch);

    ScratchRequest request = {store.storage, {}};
    for (int buffers = store.loop ? kLastingBuffers : kBriefBuffers; buffers > 0; buffers--) {
      if (store.pieces.size() % buffers == 0) request.sizes.push_back(buffers * buffer_bytes(store));
    }
    request.sizes.push_back(0);
    return request;
  }

  bool drop_if_empty(const StagedStore& store) {
    const bool is_empty = kernel_[store.storage].info<StorageInfo>().bytes == 0;
    if (is_empty) std::erase(nesting_.region(store.user()), store.storage);
    return is_empty;
  }

  void add_waits(const StagedStore& store) {
    const auto await_reads = [](Builder& b) { issue(b, Instruction::TensorWaitRead); };
    Region& region = nesting_.region(store.user());
    insert_at(kernel_, region, position_of(region, store.user()) + 1, kernel_[store.id].span, await_reads);
    if (store.loop)
      insert_before_each(kernel_, kernel_[store.loop].body(), exits_from(kernel_, {store.loop}), await_reads);
    if (store.may_repeat) {
      insert_before_each(
          kernel_, kernel_[nesting_.loops(store.id).back()].body(),
          [&](OpId id) { return orders_memory(kernel_[id]); },
          [](Builder& b) { issue(b, Instruction::TensorWait); });
    }
  }

  const Lowering& lowering_;
  Function& kernel_;
  Nesting nesting_;
  std::map<OpId, StagedStore> stores_;
};

}  // namespace

void store_through_tma(const Lowering& lowering) {
  if (lowering.target.has_tma() && !lowering.is_short_of_memory()) TensorStores(lowering).lower();
}

}  // namespace safecuda::codegen
