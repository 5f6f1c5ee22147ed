#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "codegen/passes/rewrite.h"
#include "codegen/passes/shorthand.h"
#include "codegen/tiles/operations.h"
#include "codegen/tiles/passes.h"
#include "codegen/tiles/scalar_function.h"

namespace safecuda::codegen {
namespace {

// As the language calls it, for the name of its scratch.
std::string purpose_of(const Function& kernel, const Op& op) {
  const OpKind kind = op.kind;
  if (kind == OpKind::Reduce || kind == OpKind::Scan) {
    const std::optional<OpKind> sole = sole_primitive(kernel, op);
    if (kind == OpKind::Scan) return sole == OpKind::Add ? "`cumsum`" : "`scan`";
    if (sole == OpKind::Min || sole == OpKind::Max) return sole == OpKind::Min ? "`min`" : "`max`";
    return sole == OpKind::Add ? "`sum`" : "a reduction";
  }
  if (kind == OpKind::Permute) return op.shape.size() == 2 ? "`transpose`" : "`permute`";
  if (kind == OpKind::LoadTile) return "`load`";
  if (kind == OpKind::StoreTile || kind == OpKind::Scatter) return "`store`";
  if (kind == OpKind::Broadcast) return "a broadcast";
  if (kind == OpKind::Pick) return "`gather`";
  if (kind == OpKind::Gather || kind == OpKind::Sort || is_of(kind, OpClass::TileMove))
    return fmt::format("`{}`", traits_of(kind).name);
  return "a tile's change of layout";
}

class TileExpander {
 public:
  TileExpander(const Lowering& lowering, ScratchLedger& ledger)
      : lowering_(lowering), kernel_(lowering.kernel), ledger_(ledger) {}

  void expand() {
    name_purposes();
    rewrite_ops(kernel_, std::bind_front(&TileExpander::rewrite, this));
    erase_ops(kernel_, kernel_.body, [&](OpId id) { return kernel_[id].kind == OpKind::Box; });
  }

 private:
  bool has_tiles(const Op& op) const {
    return op.is_tile() || std::ranges::any_of(op.operands, [&](OpId id) { return kernel_[id].is_tile(); });
  }

  // A Relayout is named for the Permute or the load that it finishes, or else for what uses it.
  void name_purposes() {
    walk(kernel_, kernel_.body, [&](OpId id) {
      const Op& op = kernel_[id];
      if (op.kind == OpKind::Member) members_[op.operand()].push_back(id);
      if (!has_tiles(op)) return;
      purposes_[id] = purpose_of(kernel_, op);
      for (const OpId operand : op.operands) {
        if (kernel_[operand].kind != OpKind::Relayout) continue;
        const Op& source = kernel_[kernel_[operand].operand()];
        const bool finishes = source.kind == OpKind::Permute || source.kind == OpKind::LoadTile;
        purposes_[operand] = finishes ? purpose_of(kernel_, source) : purposes_[id];
      }
    });
  }

  OpId rewrite(Builder& builder, OpId id, const ThreadGroup& group) {
    Op& op = kernel_[id];
    if (op.kind == OpKind::Result && kernel_[op.operand()].kind == OpKind::Split)
      return scalars_[id] = tiles_.at(op.operand()).registers[op.info<Index>().value];
    if (op.kind == OpKind::Member) return op.is_tile() ? OpId{} : scalars_.at(id);
    if (!has_tiles(op)) return id;
    for (const Region& region : op.regions)
      walk(kernel_, region, [&](OpId inner) { replace_operands(kernel_[inner], scalars_); });
    ThreadCode code(lowering_, builder, group, ledger_, purposes_.at(id));
    if (op.kind == OpKind::Reduce || op.kind == OpKind::Scan) return fold(code, id);
    const bool has_own_layout = op.kind == OpKind::Join || op.kind == OpKind::Split;
    Tile result{op.type, op.shape, has_own_layout ? op.info<Layout>() : op.layout};
    result.registers = registers_of(code, op, result);
    tiles_[id] = std::move(result);
    return {};
  }

  // It gives its Members their values too.
  OpId fold(ThreadCode& code, OpId id) {
    Op& op = kernel_[id];
    const Layout layout = op.kind == OpKind::Scan ? op.layout : tiles_.at(op.operand()).layout;
    const std::vector<Tile> operands = mapped(op.operands, [&](OpId operand) {
      const Tile& tile = tiles_.at(operand);
      return Tile{tile.type, tile.shape, layout, relayout(code, tile, layout)};
    });
    const std::vector<Tile> results = (op.kind == OpKind::Scan ? scan : reduce)(code, op, operands);
    const auto give = [&](OpId value, const Tile& tile) {
      if (!op.is_tile()) return scalars_[value] = tile.registers[0];
      tiles_[value] = {tile.type, op.shape, op.layout, relayout(code, tile, op.layout)};
      return OpId{};
    };
    for (const OpId member : members_[id]) give(member, results[kernel_[member].info<Index>().value]);
    return give(id, results.front());
  }

  std::vector<Registers> operands_in(ThreadCode& code, Operands tiles, const Layout& layout) const {
    return mapped(tiles, [&](OpId tile) { return relayout(code, tiles_.at(tile), layout); });
  }

  Registers registers_of(ThreadCode& code, Op& op, const Tile& result) {
    const OpKind kind = op.kind;
    if (kind == OpKind::Var || kind == OpKind::Get || kind == OpKind::Set)
      return use_variable(code, op, result);
    if (is_tile_access(kind)) return access(code, op, result);
    if (kind == OpKind::Map) return map(code, op, result);
    if (kind == OpKind::Join) return op.operands;
    const Tile& tile = tiles_.at(op.operands.front());
    if (kind == OpKind::Pick) {
      const Registers places = relayout(code, tiles_.at(pick_parts(op).places), result.layout);
      return pick_along(code, tile, op.info<Index>().value, places, result);
    }
    if (kind == OpKind::Permute) {
      return relayout(
          code, {tile.type, result.shape, permuted(tile.layout, op.info<AxisOrder>().axes), tile.registers},
          result.layout);
    }
    if (kind == OpKind::Reshape) return reshape(code, tile, result);
    if (kind == OpKind::Broadcast) return broadcast(code, tile, result);
    if (kind == OpKind::Cat)
      return concatenate(code, tile, tiles_.at(op.right()), op.info<Index>().value, result);
    if (kind == OpKind::Extract) return extract(code, tile, std::span(op.operands).subspan(1), result);
    const Tile placed{tile.type, tile.shape, result.layout, relayout(code, tile, result.layout)};
    return kind == OpKind::Sort ? sort(code, placed, op.info<Index>().value) : placed.registers;
  }

  // A variable's registers are Vars, which hold narrow values as words.
  Registers use_variable(ThreadCode& code, const Op& op, const Tile& result) {
    const Tile& variable = op.kind == OpKind::Var ? result : tiles_.at(variable_of(op));
    const int each =
        count_of(variable.layout.registers) % per_word(variable.type) == 0 ? per_word(variable.type) : 1;
    if (op.kind == OpKind::Get) {
      const Registers words = get_each(code, variable.registers);
      return relayout(code, {op.type, op.shape, variable.layout, code.unpack(words, op.type, each)},
                      result.layout);
    }
    const Registers words = code.pack(relayout(code, tiles_.at(op.operands.back()), variable.layout), each);
    if (op.kind == OpKind::Var) return add_variables(code, words, op.info<Named>().name);
    set_each(code, variable.registers, words);
    return {};
  }

  Registers access(ThreadCode& code, const Op& op, const Tile& result) {
    const TileAccessParts parts = tile_access_parts(kernel_, op);
    if (op.kind == OpKind::LoadTile) return load_tile(code, op, result);
    const Tile& tile = op.kind == OpKind::Gather ? result : tiles_.at(parts.value);
    if (is_of(op.kind, OpClass::IndexedAccess))
      return access_at_offsets(code, op, tile, operands_in(code, parts.offsets, tile.layout));
    store_tile(code, op, tile);
    return {};
  }

  Registers map(ThreadCode& code, Op& op, const Tile& result) {
    const std::vector<Registers> operands = operands_in(code, op.operands, result.layout);
    ScalarFunction function(code, op);
    std::vector<Registers> coordinates(function.uses_coordinates() ? result.shape.size() : 0);
    Registers wanted;
    for (const Point& point : result.points()) {
      wanted.push_back(code.is_inside(result, point));
      for (int axis = 0; std::cmp_less(axis, coordinates.size()); axis++) {
        coordinates[axis].push_back(
            code.plus_exactly(code.thread_offset(result.layout.threads, axis), point[axis]));
      }
    }
    return function.call(operands, wanted, coordinates).front();
  }

  const Lowering& lowering_;
  Function& kernel_;
  ScratchLedger& ledger_;
  std::unordered_map<OpId, std::string> purposes_;
  std::unordered_map<OpId, Tile> tiles_;
  std::unordered_map<OpId, std::vector<OpId>> members_;  // Of each fold.
  Replacements scalars_;                                 // For the regions that `rewrite_ops` does not enter.
};

}  // namespace

// The code depends on the size of its scratch, so where the best does not fit, it is written a second time.
void expand_tiles(const Lowering& lowering) {
  Function& kernel = lowering.kernel;
  Function original = kernel;
  ScratchLedger first;
  TileExpander(lowering, first).expand();
  fit_scratch(lowering, first.requests);

  ScratchLedger second;
  bool has_shrunk = false;
  for (const ScratchRequest& request : first.requests) {
    second.granted.push_back(kernel[request.storage].info<StorageInfo>().bytes);
    has_shrunk = has_shrunk || second.granted.back() != request.sizes.front();
  }
  if (!has_shrunk) return;
  kernel = std::move(original);
  TileExpander(lowering, second).expand();
}

}  // namespace safecuda::codegen
