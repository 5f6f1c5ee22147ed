#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "codegen/analysis/boxes.h"
#include "codegen/mma/in_flight.h"
#include "codegen/mma/numbers.h"
#include "codegen/mma/swizzle.h"
#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"
#include "codegen/passes/scratch.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

// An operand that takes no more of a thread's registers than this may as well stay in them.
constexpr int kCheapWords = 32;

// A tile without the Permutes on its way to an Mma.
struct Source {
  OpId tile;
  bool is_transposed = false;
};

Source source_of(const Function& kernel, OpId tile) {
  Source source{tile};
  for (; kernel[source.tile].kind == OpKind::Permute; source.tile = kernel[source.tile].operands[0])
    source.is_transposed ^= kernel[source.tile].info<AxisOrder>().axes[0] == 1;
  return source;
}

// Whether the tile is loaded from a Box that an Mma could read itself.
bool is_in_shared_memory(const Function& kernel, const Op& tile) {
  if (tile.kind != OpKind::LoadTile) return false;
  const Op& box = kernel[tile.operands[0]];
  const BoxParts parts = box_parts(kernel, box);
  if (!shared_storage_of(kernel, kernel[parts.array])) return false;
  for (size_t d = 0; d < parts.origin.size(); d++) {
    if (!stays_above_low(kernel, box, d) || !stays_below_high(kernel, box, d)) return false;
  }
  return constant_of(kernel, parts.guard) == Scalar{Type::Bool, 1};
}

// A Box of the tile's shape, in a new Array that is rounded up to suit a swizzle.
OpId add_stage(Builder& builder, const Op& tile, bool is_brief) {
  const int size = size_of(tile.type);
  const auto rows = static_cast<int>(round_up(tile.shape[0], kSwizzleRows));
  const auto columns = static_cast<int>(round_up(tile.shape[1], kStepBytes / size));
  const std::string name = "an operand of `mma`";
  const OpId storage = builder.add(
      OpKind::Shared, Type::Void, {},
      StorageInfo{
          .name = name, .bytes = int64_t{rows} * columns * size, .internal = true, .brief = is_brief});
  const OpId array =
      Writer(builder).matrix(storage, {.name = name, .element = tile.type, .rank = 2}, rows, columns);
  const std::span<const OpId> extents = array_parts(builder.function()[array]).extents;
  const OpId zero = builder.integer(Type::I64, 0);
  return builder.shaped(OpKind::Box, Type::Void, tile.shape,
                        {array, builder.boolean(true), zero, zero, zero, zero, extents[0], extents[1]});
}

class Stager {
 public:
  explicit Stager(const Lowering& lowering)
      : lowering_(lowering), kernel_(lowering.kernel), products_(plan_products(lowering, true)) {}

  void stage() {
    if (products_.empty()) return;
    survey(kernel_.body, 0);
    walk(kernel_, kernel_.body, [&](OpId id) {
      if (kernel_[id].kind != OpKind::Mma) return;
      const Product& product = products_.at(id);
      for (const Factor* factor : {&product.a, &product.b}) choose(id, product, *factor);
    });
    rewrite(kernel_.body, block_of(kernel_));
    remove_unused_sources();
  }

 private:
  struct Position {
    const Region* region = nullptr;
    size_t index = 0;
    int loops = 0;
  };

  void survey(const Region& region, int loops) {
    for (size_t i = 0; i < region.size(); i++) {
      const Op& op = kernel_[region[i]];
      positions_[region[i]] = {&region, i, loops};
      const bool moves = op.kind == OpKind::Map || op.kind == OpKind::Get || op.kind == OpKind::Var ||
                         op.kind == OpKind::Set;
      const auto is_sum = [&](OpId operand) { return from_products_.contains(operand); };
      if (op.kind == OpKind::Mma || (moves && std::ranges::any_of(op.operands, is_sum)))
        from_products_.insert(op.kind == OpKind::Set ? op.operands[0] : region[i]);
      for (const Region& inner : op.regions) survey(inner, loops + (is_loop(op.kind) ? 1 : 0));
    }
  }

  // Whether a load could be made where the Mma stands, and read the same.
  bool may_postpone(OpId load, OpId mma) const {
    const Position from = positions_.at(load);
    const Position to = positions_.at(mma);
    const auto interferes = [&](OpId id) {
      const OpKind kind = kernel_[id].kind;
      return storage_written(kernel_, kernel_[id]) || orders_memory(kernel_[id]) || kind == OpKind::Produce ||
             kind == OpKind::Consume;
    };
    return from.region == to.region &&
           std::ranges::none_of(std::span(*from.region).subspan(from.index, to.index - from.index),
                                [&](OpId id) { return contains(kernel_, id, interferes); });
  }

  bool is_worth_staging(const Product& product, const Factor& factor, Source source, bool is_reused) const {
    if (lowering_.is_frugal() || product.group.threads == 1) return false;
    const bool is_cheap = count_of(factor_layout(product, factor).registers) * size_of(factor.multiplied) <=
                          kCheapWords * kWordBytes;
    const bool is_loaded = kernel_[source.tile].kind == OpKind::LoadTile;
    const bool is_in_place = factor.operand == 0 && !source.is_transposed && product.b.ways == 1 &&
                             from_products_.contains(source.tile);
    switch (product.engine) {
      case Engine::Scalar: return !is_cheap;
      case Engine::Warp:
        return is_reused ? !is_cheap : is_loaded || (!is_in_place && product.group.threads > kWarpSize);
      case Engine::Warpgroup: return factor.operand == 1 || is_loaded || (is_reused && !is_in_place);
    }
    return false;
  }

  void choose(OpId id, const Product& product, const Factor& factor) {
    Op& mma = kernel_[id];
    if (factor.is_box) return;
    OpId& operand = mma.operands[factor.operand];
    Source source = source_of(kernel_, operand);
    const Op& tile = kernel_[source.tile];
    const bool is_reused = positions_.at(source.tile).loops < positions_.at(id).loops;
    const bool is_there = is_in_shared_memory(kernel_, tile) && may_postpone(source.tile, id);
    if (!is_there && !is_worth_staging(product, factor, source, is_reused)) return;
    for (OpId step = operand; step != source.tile; step = kernel_[step].operands[0]) bypassed_.insert(step);
    bypassed_.insert(source.tile);
    operand = is_there ? tile.operands[0] : source.tile;
    (factor.operand == 0 ? mma.info<MmaInfo>().a_transposed : mma.info<MmaInfo>().b_transposed) =
        source.is_transposed;
    if (is_there) return;
    staged_.emplace(id, factor.operand);
    // What can be stored just before its Mma needs its bytes only briefly.
    if (tile.kind == OpKind::LoadTile ? may_postpone(source.tile, id) : !is_reused) {
      before_mma_[id].insert(source.tile);
    } else {
      after_source_.insert(source.tile);
    }
  }

  void fill(Builder& builder, OpId box, OpId id) const {
    const Op& tile = kernel_[id];
    const bool is_plain_load =
        tile.kind == OpKind::LoadTile && constant_of(kernel_, tile.operands[1]) == Scalar{tile.type, 0} &&
        kernel_[box_parts(kernel_, kernel_[tile.operands[0]]).storage].kind == OpKind::Buffer;
    if (!is_plain_load) {
      builder.add(OpKind::StoreTile, Type::Void, {box, id}, AccessInfo{});
      return;
    }
    const auto& access = tile.info<AccessInfo>();
    builder.add(OpKind::Copy, Type::Void, {box, tile.operands[0]},
                CopyInfo{.view = access.view, .unsafe = access.unsafe, .streaming = access.streaming});
  }

  void rewrite(Region& region, const Group& group) {
    Builder builder(kernel_, region);
    for (const OpId id : std::exchange(region, {})) {
      Op& op = kernel_[id];
      builder.at(op.span);
      Replacements boxes = lasting_;
      if (before_mma_.contains(id)) {
        add_uniform_gap(builder);
        for (const OpId tile : before_mma_.at(id))
          fill(builder, boxes[tile] = add_stage(builder, kernel_[tile], true), tile);
        add_barrier(builder, group);
      }
      if (op.kind == OpKind::Mma) {
        for (const int operand : {0, 1}) {
          if (staged_.contains({id, operand})) op.operands[operand] = boxes.at(op.operands[operand]);
        }
      }
      region.push_back(id);
      for (Region& inner : op.regions) rewrite(inner, group_inside(kernel_, id, group));
      if (before_mma_.contains(id)) end_scratch(builder);
      if (!after_source_.contains(id)) continue;
      add_uniform_gap(builder);
      lasting_[id] = add_stage(builder, op, false);
      if (positions_.at(id).loops > 0) add_barrier(builder, group);
      fill(builder, lasting_[id], id);
      add_barrier(builder, group);
    }
  }

  void remove_unused_sources() {
    std::vector<OpId> order;
    walk(kernel_, kernel_.body, [&](OpId id) { order.push_back(id); });
    for (const OpId id : std::views::reverse(order)) {
      const OpKind kind = kernel_[id].kind;
      if (kind != OpKind::Permute && kind != OpKind::LoadTile) bypassed_.erase(id);
      if (bypassed_.contains(id)) continue;
      for (const OpId operand : kernel_[id].operands) bypassed_.erase(operand);
    }
    erase_ops(kernel_, kernel_.body, [&](OpId id) { return bypassed_.contains(id); });
  }

  const Lowering& lowering_;
  Function& kernel_;
  Products products_;
  std::unordered_map<OpId, Position> positions_;
  std::unordered_set<OpId> from_products_;  // Tiles that are made of an Mma's sums.
  std::set<std::pair<OpId, int>> staged_;   // Mmas and their operands.
  std::map<OpId, std::set<OpId>> before_mma_;
  std::unordered_set<OpId> after_source_;
  Replacements lasting_;  // The Boxes of those.
  std::unordered_set<OpId> bypassed_;
};

}  // namespace

void stage_operands(const Lowering& lowering) { Stager(lowering).stage(); }

}  // namespace safecuda::codegen
