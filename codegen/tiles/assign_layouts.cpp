// Layouts spread from anchors, the most demanding first, along every edge that costs nothing. Where two meet,
// a value that is cheap is made again in the other layout, and any other gets a Relayout.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <unordered_set>

#include "base/limits.h"
#include "codegen/analysis/boxes.h"
#include "codegen/layout/choice.h"
#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"
#include "codegen/products/products.h"
#include "codegen/tiles/operations.h"
#include "codegen/tiles/passes.h"
#include "codegen/tiles/scalar_function.h"

namespace safecuda::codegen {
namespace {

// The most tile operations in a value that is made again for each layout.
constexpr int kMostRemade = 24;
constexpr int kLeastStoreBytes = 8;

bool is_load(const Op& op) { return op.kind == OpKind::LoadTile || op.kind == OpKind::Gather; }

class Assigner {
 public:
  explicit Assigner(const Lowering& lowering)
      : lowering_(lowering), kernel_(lowering.kernel), products_(lowering) {}

  void assign() {
    walk_groups(kernel_, [&](OpId id, const ThreadGroup& group) { collect(id, group); });
    spread_from_anchors();
    spread_from_the_largest();
    for (const OpId id : order_) {
      if (!node(id).is_remade) settle(id);
    }
    place_versions();
  }

 private:
  // An operation that gives or takes a tile.
  struct Node {
    ThreadGroup group;
    std::vector<OpId> users{};
    std::optional<Layout> layout{};  // Of its tile, or of a Set's or a Scatter's.
    std::optional<ProductLayouts> mma{};
    bool is_remade = false;  // For each layout that is wanted; it has none of its own.
    bool has_load = false;
    int weight = 1;
    std::vector<OpId> versions{};  // Its value in other layouts, for all users.
    Region before{};
    Region after{};
  };

  Node& node(OpId id) { return nodes_.at(id); }

  std::vector<OpId> tiles_of(const Op& op) const {
    std::vector<OpId> tiles = op.operands;
    std::erase_if(tiles, [&](OpId id) { return !kernel_[id].is_tile(); });
    return tiles;
  }

  void collect(OpId id, const ThreadGroup& group) {
    const Op& op = kernel_[id];
    const std::vector<OpId> tiles = tiles_of(op);
    if (!op.is_tile() && tiles.empty()) return;
    Node made{group};
    made.is_remade = op.kind == OpKind::Map ? only_computes(kernel_, op)
                     : is_load(op)          ? element_count(op.shape) <= group.threads
                                            : op.kind == OpKind::Permute || op.kind == OpKind::Reshape ||
                                                  op.kind == OpKind::Broadcast;
    made.has_load = is_load(op);
    for (const OpId tile : tiles) {
      made.has_load = made.has_load || node(tile).has_load;
      node(tile).users.push_back(id);
      made.weight = std::min(made.weight + node(tile).weight, kMostRemade + 1);
      made.is_remade = made.is_remade && node(tile).is_remade && made.weight <= kMostRemade;
    }
    if (op.kind == OpKind::Mma) made.mma = products_.engine_of(id).layouts(id);
    nodes_.emplace(id, std::move(made));
    order_.push_back(id);
  }

  // The layout that an operation gives whatever it is asked for.
  std::optional<Layout> fixed_layout(OpId id) {
    const Op& op = kernel_[id];
    if (op.kind == OpKind::Join) return op.info<Layout>();
    if (op.kind == OpKind::Sort) return sorting_layout(op.shape, op.info<Index>().value, node(id).group);
    const std::optional<ProductLayouts>& mma = node(id).mma;
    return mma ? std::optional(mma->accumulator) : std::nullopt;
  }

  std::optional<Layout> fixed_operand_layout(OpId id, size_t operand) {
    if (kernel_[id].kind == OpKind::Split) return kernel_[id].info<Layout>();
    if (const auto* copy = std::get_if<CopyInfo>(&kernel_[id].attribute)) {
      const Op& tile = kernel_[kernel_[id].operands[operand]];
      return tile.is_tile() ? std::optional(coalesced_layout(tile.shape, copy->run, node(id).group))
                            : std::nullopt;
    }
    const std::optional<ProductLayouts>& mma = node(id).mma;
    if (!mma || !kernel_[kernel_[id].operands[operand]].is_tile()) return std::nullopt;
    return operand == 0 ? mma->a : operand == 1 ? mma->b : mma->accumulator;
  }

  void offer(OpId id, std::optional<Layout> layout) {
    Node& offered = node(id);
    if (!layout || offered.layout || offered.is_remade) return;
    if (!kernel_[id].is_tile() && !is_elementwise(kernel_[id].kind)) return;
    offered.layout = std::move(layout);
    pending_.push_back(id);
  }

  void spread() {
    for (; !pending_.empty(); pending_.pop_front()) {
      const OpId id = pending_.front();
      const Layout& layout = *node(id).layout;
      for (const OpId tile : tiles_of(kernel_[id]))
        offer(tile, operand_layout(kernel_, kernel_[id], kernel_[tile].shape, layout));
      for (const OpId user : node(id).users) {
        offer(user, result_layout(kernel_, kernel_[user], kernel_[id].shape, layout));
        if (kernel_[user].kind != OpKind::Reduce) continue;
        for (const OpId member : kernel_[user].operands) offer(member, layout);
      }
    }
  }

  void spread_from_anchors() {
    std::vector<OpId> others;
    for (const OpId id : order_) {
      node(id).layout = fixed_layout(id);
      if (node(id).layout) (node(id).mma ? pending_.push_back(id) : others.push_back(id));
    }
    for (const OpId id : order_) {
      if (node(id).mma) offer(mma_parts(kernel_[id]).accumulator, node(id).layout);
    }
    spread();
    pending_.assign(others.begin(), others.end());
    spread();
    for (const OpId id : order_) {
      for (size_t i = 0; i < kernel_[id].operands.size(); i++) {
        if (std::optional<Layout> wanted = fixed_operand_layout(id, i))
          offer(kernel_[id].operands[i], wanted);
      }
      spread();
    }
  }

  // Small tiles follow the large ones that they come from or are broadcast to, and one with an axis cut in
  // two follows the one with that axis whole.
  void spread_from_the_largest() {
    std::vector<OpId> tiles = order_;
    std::erase_if(tiles, [&](OpId id) { return !kernel_[id].is_tile() || node(id).is_remade; });
    std::ranges::stable_sort(tiles, std::greater{}, [&](OpId id) {
      const Op& op = kernel_[id];
      return std::tuple(element_count(op.shape), is_load(op), is_load(op) ? 0 : -std::ssize(op.shape));
    });
    for (const OpId id : tiles) {
      if (!node(id).layout) offer(id, best_layout(id));
      spread();
    }
  }

  // The operations that would share its layout, and those that use their tiles.
  std::vector<OpId> family_of(OpId first) {
    std::vector<OpId> family{first};
    std::unordered_set<OpId> seen{first};
    const auto add = [&](OpId id) {
      if (!node(id).layout && seen.insert(id).second) family.push_back(id);
    };
    for (size_t i = 0; i < family.size(); i++) {
      const OpId id = family[i];
      const Op& op = kernel_[id];
      if (is_elementwise(op.kind)) std::ranges::for_each(tiles_of(op), add);
      if (op.shape == kernel_[first].shape && (i == 0 || !node(id).is_remade))
        std::ranges::for_each(node(id).users, add);
    }
    return family;
  }

  // Loads may take a thread's run in several pieces, which the cache joins. Stores should fill their sectors.
  Layout best_layout(OpId tile) {
    int widest = 0;
    int stored = kLongestRun;
    AxisSet folded = 0;
    for (const OpId id : family_of(tile)) {
      const Op& op = kernel_[id];
      if (op.kind == OpKind::Reduce || op.kind == OpKind::Scan) folded |= folded_axes(kernel_, op);
      widest = std::max(widest, unpacked_run(kernel_, op, node(id).has_load));
      if (!is_tile_access(op.kind)) continue;
      const int run = widest_tile_run(lowering_, op);
      widest = std::max(widest, run);
      if (!is_load(op) && run > 1) stored = std::min(stored, run);
    }
    if (widest == 0) widest = kWideAccessBytes / std::max(kRegisterBytes, size_of(kernel_[tile].type));
    return cheapest_layout(kernel_[tile].shape, std::min(widest, stored), node(tile).group, folded);
  }

  const Shape& shape_moved_by(const Op& access) const {
    return is_load(access) ? access.shape : kernel_[tile_access_parts(kernel_, access).value].shape;
  }

  // Whether an access in that layout makes good use of the memory that it touches.
  bool suits(const Op& access, const Layout& layout, const ThreadGroup& group) const {
    const Op& box = box_of(kernel_, access);
    const Shape& shape = shape_moved_by(access);
    const OpKind storage = kernel_[box_parts(kernel_, box).storage].kind;
    const bool is_global = storage == OpKind::Buffer || storage == OpKind::State;
    if (!is_global || element_count(shape) <= 4 * group.threads) return true;
    const int last = static_cast<int>(shape.size()) - 1;
    const int element = size_of(array_info(kernel_, box).element);
    const int piece = warp_run_of(layout, last) * element;
    // The cache serves the halves of a sector to two loads, so they may be half as wide as stores.
    const int share = is_load(access) ? 2 : 1;
    const bool is_wide = run_of(layout, last) >=
                         std::min(kLeastStoreBytes / share / element, widest_tile_run(lowering_, access));
    return piece >= std::min(is_wide ? kSectorBytes / share : kLineBytes, shape.back() * element);
  }

  // The layout for an access whose tile is in `layout`, or is wanted in it. Any serves if scratch has run
  // out.
  Layout access_layout(const Op& access, const Layout& layout, const ThreadGroup& group) const {
    if (lowering_.is_short_of_memory() || suits(access, layout, group)) return layout;
    const Shape& shape = shape_moved_by(access);
    const int widest = widest_tile_run(lowering_, access);
    const int last = static_cast<int>(shape.size()) - 1;
    const Layout traded = with_longer_runs(layout, last, widest, shuffle_width(group));
    return suits(access, traded, group) ? traded : cheapest_layout(shape, widest, group);
  }

  // Its operands are settled, so it can follow them.
  void settle(OpId id) {
    Op& op = kernel_[id];
    Node& settled = node(id);
    if (const OpId variable = variable_of(op)) settled.layout = kernel_[variable].layout;
    if (op.kind == OpKind::LoadTile) settled.layout = access_layout(op, *settled.layout, settled.group);
    if ((op.kind == OpKind::Scatter || op.kind == OpKind::AtomicScatter) && !settled.layout)
      settled.layout = current_layout(tile_access_parts(kernel_, op).value);
    if (op.kind == OpKind::Member) return set_layout(id, kernel_[op.operand()].layout);
    // Offsets are dearer to move than the elements that they name.
    if (is_of(op.kind, OpClass::IndexedAccess) && op.info<AccessInfo>().run > 1 &&
        std::ranges::all_of(tile_access_parts(kernel_, op).offsets,
                            [&](OpId tile) { return node(tile).is_remade; }))
      settled.layout = access_layout(op, *settled.layout, settled.group);
    if (op.kind == OpKind::Reduce || op.kind == OpKind::Permute) {
      const auto held = std::ranges::find_if(op.operands, [&](OpId tile) { return !node(tile).is_remade; });
      const Layout layout = current_layout(held == op.operands.end() ? op.operand() : *held);
      for (OpId& member : op.operands) member = version_of(member, layout, op.span, settled.before);
      const OpId operand = op.operand();
      if (op.is_tile())
        set_layout(id, *result_layout(kernel_, op, kernel_[operand].shape, kernel_[operand].layout));
      return;
    }
    if (op.is_tile()) set_layout(id, *settled.layout);
    bind_operands(id, op, settled.layout, settled.before);
  }

  Layout current_layout(OpId tile) { return node(tile).is_remade ? best_layout(tile) : kernel_[tile].layout; }

  // `op` is the operation `id` or a copy of it.
  void bind_operands(OpId id, Op& op, const std::optional<Layout>& layout, Region& before) {
    for (size_t i = 0; i < op.operands.size(); i++) {
      const OpId tile = op.operands[i];
      if (!kernel_[tile].is_tile() || kernel_[tile].kind == OpKind::Var) continue;
      std::optional<Layout> wanted = fixed_operand_layout(id, i);
      if (!wanted && layout) wanted = operand_layout(kernel_, op, kernel_[tile].shape, *layout);
      // A Pick reads its tile in any layout.
      const bool stays = op.kind == OpKind::Pick && tile != pick_parts(op).places && !node(tile).is_remade;
      if (!wanted || stays) wanted = current_layout(tile);
      if (is_of(op.kind, OpClass::BoxAccess)) wanted = access_layout(op, *wanted, node(id).group);
      op.operands[i] = version_of(tile, *wanted, op.span, before);
    }
  }

  // A layout that differs only in its registers will do, since `expand_tiles` renames them. What is only
  // computed is made again just `before` each use, so that it takes no registers until then.
  OpId version_of(OpId tile, const Layout& layout, Span use, Region& before) {
    Node& wanted = node(tile);
    const Op& op = kernel_[tile];
    const auto serves = [&](OpId id) { return renaming(op.shape, kernel_[id].layout, layout).has_value(); };
    if (!wanted.is_remade && serves(tile)) return tile;
    if (const auto found = std::ranges::find_if(wanted.versions, serves); found != wanted.versions.end())
      return *found;
    const bool follows =
        !is_load(op) &&
        (op.operands.empty() || operand_layout(kernel_, op, kernel_[op.operands.front()].shape, layout));
    const bool is_free = wanted.is_remade && (follows || !wanted.has_load);
    Region& place = is_free ? before : wanted.after;
    Replacements copies;
    const OpId version = !wanted.is_remade     ? new_relayout(tile, use)
                         : is_free && !follows ? as_one_map(kernel_, tile)
                                               : clone(kernel_, tile, copies);
    set_layout(version, layout);
    if (wanted.is_remade) bind_operands(tile, kernel_[version], layout, place);
    place.push_back(version);
    if (!is_free) wanted.versions.push_back(version);
    return version;
  }

  OpId new_relayout(OpId tile, Span use) {
    const Op& op = kernel_[tile];
    const Span span = op.kind == OpKind::Permute || is_load(op) ? op.span : use;
    return kernel_.ops.add(
        {.kind = OpKind::Relayout, .type = op.type, .span = span, .operands = {tile}, .shape = op.shape});
  }

  void set_layout(OpId id, const Layout& layout) {
    Op& op = kernel_[id];
    op.layout = layout;
    const int registers = count_of(layout.registers);
    // The front end holds tiles to the limit, but not their padding and copies.
    if (registers <= 2 * kMaxTileElementsPerThread || lowering_.diagnostics.error_count() > 0) return;
    lowering_.diagnostics.report(
        {.code = Code::Resource,
         .span = op.span,
         .message = fmt::format("each thread would hold {} elements of this {} tile, and the most is {}",
                                registers, fmt::join(op.shape, " x "), 2 * kMaxTileElementsPerThread),
         .remarks = {
             "a tile lives in registers: make it smaller and loop over the parts, or use more threads"}});
  }

  void place_versions() {
    rewrite_ops(kernel_, [&](Builder& b, OpId id, const ThreadGroup&) {
      if (!nodes_.contains(id)) return id;
      b.append(node(id).before);
      if (!node(id).is_remade) b.append({id});
      b.append(node(id).after);
      return OpId{};
    });
  }

  const Lowering& lowering_;
  Function& kernel_;
  Products products_;
  std::unordered_map<OpId, Node> nodes_;
  std::vector<OpId> order_;
  std::deque<OpId> pending_;
};

}  // namespace

void assign_layouts(const Lowering& lowering) {
  if (std::ranges::none_of(lowering.kernel.ops, &Op::is_tile)) return;
  // Variables that nothing reads would tie layouts together, and hide that a region only computes.
  remove_dead_code(lowering);
  Assigner(lowering).assign();
}

}  // namespace safecuda::codegen
