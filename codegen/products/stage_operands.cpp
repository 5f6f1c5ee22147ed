#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>
#include <utility>

#include "codegen/passes/rewrite.h"
#include "codegen/passes/scratch.h"
#include "codegen/passes/shorthand.h"
#include "codegen/products/loads.h"
#include "codegen/products/products.h"

namespace safecuda::codegen {
namespace {

// A tile without the Permutes on its way to an Mma, and whether they transpose it.
std::pair<OpId, bool> source_of(const Function& kernel, OpId tile) {
  bool is_transposed = false;
  for (; kernel[tile].kind == OpKind::Permute; tile = kernel[tile].operand())
    is_transposed ^= kernel[tile].info<AxisOrder>().axes[0] == 1;
  return {tile, is_transposed};
}

// Whether the tile is loaded from a Box that an Mma could read itself.
bool is_in_shared_memory(const Function& kernel, const Op& tile) {
  if (tile.kind != OpKind::LoadTile) return false;
  const Op& box = box_of(kernel, tile);
  const BoxParts parts = box_parts(kernel, box);
  if (!shared_storage_of(kernel, parts.array)) return false;
  for (size_t d = 0; d < parts.origin.size(); d++) {
    if (!stays_above_low(kernel, box, d) || !stays_below_high(kernel, box, d)) return false;
  }
  return constant_of(kernel, parts.guard) == Scalar{Type::Bool, 1};
}

// A Box of the tile's shape, in a new Array. It completes `info` for the storage.
OpId add_stage(const Backend& backend, Builder& b, const Op& tile, StorageInfo info) {
  const Shape extents = backend.staging_extents(tile);
  info.name = "an operand of `mma`";
  info.bytes = int64_t{element_count(extents)} * size_of(tile.type);
  info.internal = true;
  const OpId storage = b.add(OpKind::Shared, Type::Void, {}, info);
  const OpId array = add_matrix(b, storage, {info.name, tile.type, 2}, extents.front(), extents.back());
  return add_corner_box(b, array, tile.shape);
}

class Stager {
 public:
  Stager(const Lowering& lowering, const Products& products)
      : lowering_(lowering), kernel_(lowering.kernel), products_(products), nesting_(kernel_) {}

  void stage() {
    walk(kernel_, kernel_.body, [&](OpId id) { note_sums(id); });
    walk_groups(kernel_, [&](OpId id, const ThreadGroup& group) {
      if (kernel_[id].kind != OpKind::Mma) return;
      for (const int operand : {0, 1}) choose(id, operand, group);
    });
    rewrite(kernel_.body, block_of(kernel_));
    erase_unused(kernel_, [&](OpId id) { return bypassed_.contains(id); });
  }

 private:
  void note_sums(OpId id) {
    using enum OpKind;
    const Op& op = kernel_[id];
    const bool moves = op.kind == Map || op.kind == Get || op.kind == Var || op.kind == Set;
    const auto is_sum = [&](OpId operand) { return sums_.contains(operand); };
    if (op.kind == Mma || (moves && std::ranges::any_of(op.operands, is_sum)))
      sums_.insert(op.kind == Set ? variable_of(op) : id);
  }

  // Whether a load could be made where the Mma stands, and read the same.
  bool may_postpone(OpId load, OpId mma) const {
    const auto interferes = [&](OpId id) {
      const OpKind kind = kernel_[id].kind;
      return writes(kernel_, id, [](OpId) { return true; }) || orders_memory(kernel_[id]) ||
             kind == OpKind::Produce || kind == OpKind::Consume;
    };
    const Operands rest = nesting_.after(load);
    const auto stop = std::ranges::find(rest, mma);
    return stop != rest.end() && !contains(kernel_, Operands(rest.begin(), stop), interferes);
  }

  // The load that a Copy can make where the tile stands, if any.
  OpId copied_for(OpId tile) const {
    OpId load = tile;
    while (keeps_rows(kernel_, kernel_[load])) load = kernel_[load].operand();
    return can_be_copied(kernel_, kernel_[load]) && (load == tile || may_postpone(load, tile)) ? load
                                                                                               : OpId{};
  }

  // Whether each element is computed from what any thread can read as well as another.
  bool suits_any_layout(OpId tile, const ThreadGroup& group) const {
    const Op& op = kernel_[tile];
    if (element_count(op.shape) <= group.threads || is_in_shared_memory(kernel_, op)) return true;
    return (op.kind == OpKind::Map || op.kind == OpKind::Broadcast || op.kind == OpKind::Permute) &&
           std::ranges::all_of(op.operands, [&](OpId operand) { return suits_any_layout(operand, group); });
  }

  void choose(OpId id, int side, const ThreadGroup& group) {
    Op& mma = kernel_[id];
    OpId& operand = mma.operands[side];
    if (!kernel_[operand].is_tile()) return;
    const auto [source, is_transposed] = source_of(kernel_, operand);
    const Op& tile = kernel_[source];
    const Provenance provenance{.is_loaded = tile.kind == OpKind::LoadTile || copied_for(source),
                                .is_reused = nesting_.loops(source).size() < nesting_.loops(id).size(),
                                .is_sum = !is_transposed && sums_.contains(source),
                                .is_unpacked = tile.kind == OpKind::Map && suits_any_layout(source, group)};
    const bool is_there = is_in_shared_memory(kernel_, tile) && may_postpone(source, id);
    const bool may_stage = !lowering_.is_short_of_memory() && group.threads > 1;
    if (!is_there && !(may_stage && products_.engine_of(id).wants_staged(id, side, provenance))) return;
    for (OpId step = operand; step != source; step = kernel_[step].operand()) bypassed_.insert(step);
    if (provenance.is_loaded) bypassed_.insert(source);
    if (const OpId load = copied_for(source)) {
      copied_[source] = load;
      for (OpId step = source; step != load;) bypassed_.insert(step = kernel_[step].operand());
    }
    operand = is_there ? tile_access_parts(kernel_, tile).box : source;
    (side == 0 ? mma.info<MmaInfo>().a_transposed : mma.info<MmaInfo>().b_transposed) = is_transposed;
    if (is_there) return;
    staged_.emplace(id, side);
    // What can be stored just before its Mma needs its bytes only briefly.
    if (provenance.is_loaded ? may_postpone(source, id) : !provenance.is_reused) {
      before_mma_[id].insert(source);
    } else {
      after_source_.insert(source);
    }
  }

  void fill(Builder& b, OpId box, OpId id) const {
    const auto load = copied_.find(id);
    if (load == copied_.end()) {
      b.add(OpKind::StoreTile, Type::Void, {box, id}, AccessInfo{});
      return;
    }
    const TileAccessParts parts = tile_access_parts(kernel_, kernel_[load->second]);
    add_copy_for(b, kernel_[load->second], box, parts.box, parts.offsets);
  }

  void rewrite(Region& region, const ThreadGroup& group) {
    Builder b(kernel_, region);
    for (const OpId id : std::exchange(region, {})) {
      Op& op = kernel_[id];
      b.at(op.span);
      Replacements boxes = lasting_;
      if (before_mma_.contains(id)) {
        add_uniform_gap(b);
        for (const OpId tile : before_mma_.at(id))
          fill(b, boxes[tile] = add_stage(lowering_.backend, b, kernel_[tile], {.brief = true}), tile);
        add_barrier(b, group);
      }
      for (const int operand : {0, 1}) {
        if (staged_.contains({id, operand})) op.operands[operand] = boxes.at(op.operands[operand]);
      }
      region.push_back(id);
      for (Region& inner : op.regions) rewrite(inner, group_inside(kernel_, id, group));
      if (before_mma_.contains(id)) end_scratch(b);
      if (!after_source_.contains(id)) continue;
      add_uniform_gap(b);
      lasting_[id] = add_stage(lowering_.backend, b, op, {});
      if (!nesting_.loops(id).empty()) add_barrier(b, group);
      fill(b, lasting_[id], id);
      add_barrier(b, group);
    }
  }

  const Lowering& lowering_;
  Function& kernel_;
  const Products& products_;
  Nesting nesting_;
  std::unordered_set<OpId> sums_;          // Tiles that are made of an Mma's sums.
  std::set<std::pair<OpId, int>> staged_;  // Mmas and their operands.
  std::map<OpId, std::set<OpId>> before_mma_;
  std::unordered_set<OpId> after_source_;
  Replacements copied_;                // The loads behind some of the staged tiles.
  Replacements lasting_;               // The Boxes of those.
  std::unordered_set<OpId> bypassed_;  // Loads and Permutes that an Mma no longer uses.
};

}  // namespace

void stage_operands(const Lowering& lowering) {
  const Products products(lowering, Products::Placing::Open);
  if (!products.empty()) Stager(lowering, products).stage();
}

}  // namespace safecuda::codegen
