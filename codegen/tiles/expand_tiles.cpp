#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"
#include "codegen/tiles/accesses.h"
#include "codegen/tiles/folds.h"
#include "codegen/tiles/moves.h"
#include "codegen/tiles/scalar_function.h"
#include "codegen/tiles/sort.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

// As the language calls it, for the name of its scratch.
std::string purpose_of(const Function& kernel, const Op& op) {
  const OpKind kind = op.kind;
  if (kind == OpKind::Reduce || kind == OpKind::Scan) {
    const std::optional<OpKind> sole = sole_primitive(kernel, op);
    if (kind == OpKind::Scan) return sole == OpKind::Add ? "`cumsum`" : "`scan`";
    return sole == OpKind::Add   ? "`sum`"
           : sole == OpKind::Min ? "`min`"
           : sole == OpKind::Max ? "`max`"
                                 : "a reduction";
  }
  if (kind == OpKind::Permute) return op.shape.size() == 2 ? "`transpose`" : "`permute`";
  if (kind == OpKind::LoadTile) return "`load`";
  if (kind == OpKind::StoreTile) return "`store`";
  if (kind == OpKind::Broadcast) return "a broadcast";
  if (kind == OpKind::Gather || kind == OpKind::Sort ||
      (is_of(kind, OpClass::TileMove) && kind != OpKind::Permute)) {
    return fmt::format("`{}`", traits_of(kind).name);
  }
  return "a tile's change of layout";
}

class Expander {
 public:
  Expander(const Lowering& lowering, ScratchLedger& ledger)
      : lowering_(lowering), kernel_(lowering.kernel), ledger_(ledger) {}

  void expand() {
    name_purposes();
    rewrite_ops(kernel_,
                [&](Builder& builder, OpId id, const Group& group) { return rewrite(builder, id, group); });
  }

 private:
  bool has_tiles(const Op& op) const {
    return op.is_tile() || std::ranges::any_of(op.operands, [&](OpId id) { return kernel_[id].is_tile(); });
  }

  // A Relayout is named for the Permute or the load that it finishes, or else for what uses it.
  void name_purposes() {
    walk(kernel_, kernel_.body, [&](OpId id) {
      const Op& op = kernel_[id];
      if (!has_tiles(op)) return;
      purposes_[id] = purpose_of(kernel_, op);
      for (const OpId operand : op.operands) {
        if (kernel_[operand].kind != OpKind::Relayout) continue;
        const Op& source = kernel_[kernel_[operand].operands[0]];
        const bool finishes = source.kind == OpKind::Permute || source.kind == OpKind::LoadTile;
        purposes_[operand] = finishes ? purpose_of(kernel_, source) : purposes_[id];
      }
    });
  }

  OpId rewrite(Builder& builder, OpId id, const Group& group) {
    Op& op = kernel_[id];
    if (op.kind == OpKind::Result && kernel_[op.operands[0]].kind == OpKind::Split) {
      return scalars_[id] = tiles_.at(op.operands[0]).registers[op.info<Index>().value];
    }
    if (!has_tiles(op)) return id;
    for (const Region& region : op.regions) {
      walk(kernel_, region, [&](OpId inner) { replace_operands(kernel_[inner], scalars_); });
    }
    ThreadCode code(builder, group);
    const bool has_own_layout = op.kind == OpKind::Join || op.kind == OpKind::Split;
    Tile result{op.type, op.shape, has_own_layout ? op.info<Layout>() : op.layout};
    result.registers = registers_of({code, ledger_, purposes_.at(id)}, op, result);
    if (op.kind == OpKind::Reduce && !op.is_tile()) return scalars_[id] = result.registers[0];
    tiles_[id] = std::move(result);
    return {};
  }

  const Tile& operand(const Op& op, size_t i) const { return tiles_.at(op.operands[i]); }

  std::vector<Registers> operands_in(const Mover& mover, const Op& op, size_t first,
                                     const Layout& layout) const {
    std::vector<Registers> operands;
    for (size_t i = first; i < op.operands.size(); i++)
      operands.push_back(relayout(mover, operand(op, i), layout));
    return operands;
  }

  Registers registers_of(const Mover& mover, Op& op, const Tile& result) {
    const OpKind kind = op.kind;
    if (kind == OpKind::Var || kind == OpKind::Get || kind == OpKind::Set)
      return use_variable(mover, op, result);
    if (is_tile_access(kind)) return access(mover, op, result);
    if (kind == OpKind::Map) return map(mover, op, result);
    if (kind == OpKind::Join) return op.operands;
    const Tile& tile = operand(op, 0);
    if (kind == OpKind::Reduce) {
      const Tile totals = reduce(mover, op, tile);
      return op.is_tile() ? relayout(mover, totals, result.layout) : totals.registers;
    }
    if (kind == OpKind::Permute) {
      return relayout(
          mover, {tile.type, result.shape, permuted(tile.layout, op.info<AxisOrder>().axes), tile.registers},
          result.layout);
    }
    if (kind == OpKind::Reshape) return reshape(mover, tile, result);
    if (kind == OpKind::Broadcast) return broadcast(mover, tile, result);
    if (kind == OpKind::Cat) return concatenate(mover, tile, operand(op, 1), op.info<Index>().value, result);
    if (kind == OpKind::Extract) return extract(mover, tile, std::span(op.operands).subspan(1), result);
    const Tile placed{tile.type, tile.shape, result.layout, relayout(mover, tile, result.layout)};
    if (kind == OpKind::Scan) return scan(mover, op, placed);
    return kind == OpKind::Sort ? sort(mover, placed, op.info<Index>().value) : placed.registers;
  }

  // A variable's registers are Vars, which hold narrow values as words.
  Registers use_variable(const Mover& mover, const Op& op, const Tile& result) {
    ThreadCode& code = mover.code;
    const Tile& variable = op.kind == OpKind::Var ? result : operand(op, 0);
    const int each =
        count_of(variable.layout.registers) % per_word(variable.type) == 0 ? per_word(variable.type) : 1;
    if (op.kind == OpKind::Get) {
      const Registers words = code.get(variable.registers);
      return relayout(mover, {op.type, op.shape, variable.layout, code.unpack(words, op.type, each)},
                      result.layout);
    }
    const Registers words = code.pack(relayout(mover, tiles_.at(op.operands.back()), variable.layout), each);
    if (op.kind == OpKind::Var) return code.variables(words, op.info<Named>());
    code.set(variable.registers, words);
    return {};
  }

  Registers access(const Mover& mover, const Op& op, const Tile& result) {
    if (op.kind == OpKind::LoadTile) return load_tile(lowering_, mover.code, op, result);
    if (op.kind == OpKind::Gather)
      return gather_tile(mover.code, op, result, operands_in(mover, op, 1, result.layout));
    const Tile& tile = operand(op, 1);
    if (op.kind == OpKind::Scatter) {
      scatter_tile(mover.code, op, tile, operands_in(mover, op, 2, tile.layout));
    } else {
      store_tile(lowering_, mover.code, op, tile);
    }
    return {};
  }

  Registers map(const Mover& mover, Op& op, const Tile& result) {
    ThreadCode& code = mover.code;
    const std::vector<Registers> operands = operands_in(mover, op, 0, result.layout);
    ScalarFunction function(code, op);
    const size_t coordinates = function.uses_coordinates() ? result.shape.size() : 0;
    std::vector<ScalarFunction::Call> calls;
    for (const Point& point : result.points()) {
      ScalarFunction::Call call{.elements = {}, .wanted = code.is_inside(result, point)};
      for (const Registers& registers : operands) call.elements.push_back(registers[calls.size()]);
      for (int axis = 0; std::cmp_less(axis, coordinates); axis++) {
        call.coordinates.push_back(code.plus(code.thread_offset(result.layout.threads, axis), point[axis]));
      }
      calls.push_back(std::move(call));
    }
    return function.call(calls);
  }

  const Lowering& lowering_;
  Function& kernel_;
  ScratchLedger& ledger_;
  std::unordered_map<OpId, std::string> purposes_;
  std::unordered_map<OpId, Tile> tiles_;
  Replacements scalars_;  // For the regions that `rewrite_ops` does not enter.
};

// The code depends on the size of its scratch, so where the best does not fit, it is written a second time.
void expand_within_budgets(const Lowering& lowering) {
  Function& kernel = lowering.kernel;
  if (std::ranges::none_of(kernel.ops, &Op::is_tile)) return;
  Function original = kernel;
  ScratchLedger first;
  Expander(lowering, first).expand();
  fit_scratch(lowering, first.wishes);

  ScratchLedger second;
  bool has_shrunk = false;
  for (const ScratchWish& wish : first.wishes) {
    second.granted.push_back(kernel[wish.storage].info<StorageInfo>().bytes);
    has_shrunk = has_shrunk || second.granted.back() != wish.sizes.front();
  }
  if (!has_shrunk) return;
  kernel = std::move(original);
  Expander(lowering, second).expand();
}

}  // namespace

void expand_tiles(const Lowering& lowering) {
  Function& kernel = lowering.kernel;
  expand_within_budgets(lowering);
  erase_ops(kernel, kernel.body, [&](OpId id) { return kernel[id].kind == OpKind::Box; });
}

}  // namespace safecuda::codegen
