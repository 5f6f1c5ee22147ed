// Layouts spread from anchors, the most demanding first, along every edge that costs nothing. Where two meet,
// a value that is cheap is made again in the other layout, and any other gets a Relayout.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <unordered_set>

#include "base/limits.h"
#include "codegen/analysis/integers.h"
#include "codegen/mma/fragments.h"
#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"
#include "codegen/tiles/accesses.h"
#include "codegen/tiles/folds.h"
#include "codegen/tiles/scalar_function.h"
#include "codegen/tiles/sort.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

// The most tile operations in a value that is made again for each layout.
constexpr int kMostRemade = 24;
constexpr int kSectorBytes = 32;
constexpr int kLineBytes = 128;
constexpr int kLeastStoreBytes = 8;

bool is_boxed(OpKind kind) { return is_of(kind, OpClass::BoxAccess); }

// Whether all its tiles share one layout.
bool is_elementwise(OpKind kind) {
  return kind == OpKind::Var || kind == OpKind::Get || kind == OpKind::Set || kind == OpKind::Map ||
         kind == OpKind::Scan || kind == OpKind::Gather || kind == OpKind::Scatter;
}

// Carries layouts between an operation's result and its operands, where no element need change threads.
class Edges {
 public:
  explicit Edges(const Function& kernel) : kernel_(kernel) {}

  std::optional<Layout> forward(const Op& op, OpId operand, const Layout& layout) const {
    const Shape& shape = kernel_[operand].shape;
    if (is_elementwise(op.kind)) return layout;
    if (op.kind == OpKind::Reduce) return collapsed(layout, folded_axes(kernel_, op));
    if (op.kind == OpKind::Permute) return permuted(layout, op.info<AxisOrder>().axes);
    if (op.kind == OpKind::Reshape) return reshaped(layout, shape, op.shape);
    return cuts_between_registers(op, layout) ? std::optional(resized(layout, op.shape)) : std::nullopt;
  }

  std::optional<Layout> backward(const Op& op, OpId operand, const Layout& layout) const {
    const Shape& shape = kernel_[operand].shape;
    if (is_elementwise(op.kind) || op.kind == OpKind::Sort) return layout;
    if (op.kind == OpKind::Broadcast) return collapsed(layout, unit_axes(shape));
    if (op.kind == OpKind::Reshape) return reshaped(collapsed(layout, unit_axes(op.shape)), op.shape, shape);
    if (op.kind == OpKind::Permute) {
      const std::vector<int>& axes = op.info<AxisOrder>().axes;
      std::vector<int> inverse(axes.size());
      for (size_t axis = 0; axis < axes.size(); axis++) inverse[axes[axis]] = static_cast<int>(axis);
      return permuted(layout, inverse);
    }
    return cuts_between_registers(op, layout) ? std::optional(resized(layout, shape)) : std::nullopt;
  }

 private:
  // Whether it is a Cat or an Extract that takes the same registers in every thread.
  bool cuts_between_registers(const Op& op, const Layout& layout) const {
    if (op.kind != OpKind::Cat && op.kind != OpKind::Extract) return false;
    const Shape& first = kernel_[op.operands[0]].shape;
    for (int axis = 0; std::cmp_less(axis, first.size()); axis++) {
      const std::optional<Wide> origin =
          op.kind == OpKind::Cat ? 0 : integer_of(kernel_, op.operands[1 + axis]);
      if (origin == 0 && first[axis] == op.shape[axis]) continue;
      const int span = thread_span(layout, axis);
      if (!origin || *origin % span != 0 || std::min(first[axis], op.shape[axis]) % span != 0) return false;
    }
    return true;
  }

  const Function& kernel_;
};

// Appends the element at those coordinates of a tile that is computed from nothing but coordinates.
OpId add_element(Builder& builder, OpId tile, const std::vector<OpId>& coordinates) {
  Function& kernel = builder.function();
  const Op& op = kernel[tile];
  const auto number = [&](int value) { return builder.integer(Type::I32, value); };
  if (op.kind == OpKind::Map) {
    Replacements values;
    for (const OpId id : op.regions[0]) {
      Op inner = kernel[id];
      replace_operands(inner, values);
      values[id] = inner.kind == OpKind::Yield        ? inner.operands[0]
                   : inner.kind == OpKind::Coordinate ? coordinates[inner.info<Index>().value]
                   : inner.kind == OpKind::Element
                       ? add_element(builder, op.operands[inner.info<Index>().value], coordinates)
                       : builder.add(inner.kind, inner.type, inner.operands, inner.attribute);
    }
    return values[op.regions[0].back()];
  }
  const Shape& shape = kernel[op.operands[0]].shape;
  std::vector<OpId> inner(shape.size());
  if (op.kind == OpKind::Reshape) {
    OpId place = number(0);
    for (size_t axis = 0; axis < coordinates.size(); axis++) {
      place = builder.binary(OpKind::Add, builder.binary(OpKind::Mul, place, number(op.shape[axis])),
                             coordinates[axis]);
    }
    for (size_t axis = shape.size() - 1; axis > 0; axis--) {
      inner[axis] = builder.binary(OpKind::Rem, place, number(shape[axis]));
      place = builder.binary(OpKind::Div, place, number(shape[axis]));
    }
    inner[0] = place;
  } else {
    for (size_t axis = 0; axis < shape.size(); axis++) {
      const size_t source = op.kind == OpKind::Permute ? op.info<AxisOrder>().axes[axis] : axis;
      inner[source] = shape[source] == 1 ? number(0) : coordinates[axis];
    }
  }
  return add_element(builder, op.operands[0], inner);
}

// One Map with the same elements as such a tile, which any layout suits.
OpId as_one_map(Function& kernel, OpId tile) {
  const Op& op = kernel[tile];
  Region unplaced;
  Builder builder(kernel, unplaced);
  builder.at(op.span);
  const OpId map = builder.shaped(OpKind::Map, op.type, op.shape);
  builder.within(map, 0, [&] {
    std::vector<OpId> coordinates;
    for (int axis = 0; std::cmp_less(axis, op.shape.size()); axis++) {
      coordinates.push_back(builder.add(OpKind::Coordinate, Type::I32, {}, Index{axis}));
    }
    builder.add(OpKind::Yield, Type::Void, {add_element(builder, tile, coordinates)});
  });
  return map;
}

class Assigner {
 public:
  explicit Assigner(const Lowering& lowering)
      : lowering_(lowering), kernel_(lowering.kernel), edges_(kernel_) {}

  void assign() {
    walk_groups(kernel_, [&](OpId id, const Group& group) { collect(id, group); });
    spread_from_anchors();
    spread_from_the_largest();
    for (const OpId id : order_) {
      if (!node(id).is_remade) settle(id);
    }
    place_versions(kernel_.body);
  }

 private:
  // An operation that gives or takes a tile.
  struct Node {
    Group group;
    std::vector<OpId> users{};
    std::optional<Layout> layout{};  // Of its tile, or of a Set's or a Scatter's.
    std::optional<MmaLayouts> mma{};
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

  void collect(OpId id, const Group& group) {
    const Op& op = kernel_[id];
    const std::vector<OpId> tiles = tiles_of(op);
    if (!op.is_tile() && tiles.empty()) return;
    Node made{group};
    made.is_remade =
        op.kind == OpKind::Map ? only_computes(kernel_, op)
        : op.kind == OpKind::LoadTile
            ? element_count(op.shape) <= group.threads
            : op.kind == OpKind::Permute || op.kind == OpKind::Reshape || op.kind == OpKind::Broadcast;
    made.has_load = op.kind == OpKind::LoadTile;
    for (const OpId tile : tiles) {
      made.has_load = made.has_load || node(tile).has_load;
      node(tile).users.push_back(id);
      made.weight = std::min(made.weight + node(tile).weight, kMostRemade + 1);
      made.is_remade = made.is_remade && node(tile).is_remade && made.weight <= kMostRemade;
    }
    if (op.kind == OpKind::Mma) made.mma = mma_layouts(lowering_, id, group);
    nodes_.emplace(id, std::move(made));
    order_.push_back(id);
  }

  // The layout that an operation gives whatever it is asked for.
  std::optional<Layout> fixed_layout(OpId id) {
    const Op& op = kernel_[id];
    if (op.kind == OpKind::Join) return op.info<Layout>();
    if (op.kind == OpKind::Sort) return sorting_layout(op.shape, op.info<Index>().value, node(id).group);
    const std::optional<MmaLayouts>& mma = node(id).mma;
    return mma ? std::optional(mma->accumulator) : std::nullopt;
  }

  std::optional<Layout> fixed_operand_layout(OpId id, size_t operand) {
    if (kernel_[id].kind == OpKind::Split) return kernel_[id].info<Layout>();
    const std::optional<MmaLayouts>& mma = node(id).mma;
    if (!mma) return std::nullopt;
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
      for (const OpId tile : tiles_of(kernel_[id])) offer(tile, edges_.backward(kernel_[id], tile, layout));
      for (const OpId user : node(id).users) offer(user, edges_.forward(kernel_[user], id, layout));
    }
  }

  void spread_from_anchors() {
    std::vector<OpId> others;
    for (const OpId id : order_) {
      node(id).layout = fixed_layout(id);
      if (node(id).layout) (node(id).mma ? pending_.push_back(id) : others.push_back(id));
    }
    for (const OpId id : order_) {
      if (node(id).mma) offer(kernel_[id].operands[2], node(id).layout);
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

  // Small tiles follow the large ones that they come from or are broadcast to.
  void spread_from_the_largest() {
    std::vector<OpId> tiles = order_;
    std::erase_if(tiles, [&](OpId id) { return !kernel_[id].is_tile() || node(id).is_remade; });
    std::ranges::stable_sort(tiles, std::greater{}, [&](OpId id) {
      return std::pair(element_count(kernel_[id].shape), kernel_[id].kind == OpKind::LoadTile);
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
    int stored = kWideAccessBytes;
    AxisSet folded = 0;
    for (const OpId id : family_of(tile)) {
      const Op& op = kernel_[id];
      if (op.kind == OpKind::Reduce || op.kind == OpKind::Scan) folded |= folded_axes(kernel_, op);
      if (op.kind == OpKind::Gather || op.kind == OpKind::Scatter) widest = std::max(widest, 1);
      if (!is_boxed(op.kind)) continue;
      const int run = widest_tile_run(lowering_, op);
      widest = std::max(widest, run);
      if (op.kind != OpKind::LoadTile && run > 1) stored = std::min(stored, run);
    }
    if (widest == 0) widest = kWideAccessBytes / std::max(4, size_of(kernel_[tile].type));
    return cheapest_layout(kernel_[tile].shape, std::min(widest, stored), node(tile).group, folded);
  }

  // Whether an access in that layout makes good use of the memory that it touches.
  bool suits(const Op& access, const Layout& layout, const Group& group) const {
    const Op& box = kernel_[access.operands[0]];
    const BoxParts parts = box_parts(kernel_, box);
    const OpKind storage = kernel_[parts.storage].kind;
    const bool is_global = storage == OpKind::Buffer || storage == OpKind::State;
    if (!is_global || element_count(box.shape) <= 4 * group.threads) return true;
    const int last = static_cast<int>(box.shape.size()) - 1;
    const int element = size_of(kernel_[parts.array].info<ArrayInfo>().element);
    const int piece = warp_run_of(layout, last) * element;
    // The cache serves the halves of a sector to two loads, so they may be half as wide as stores.
    const int share = access.kind == OpKind::LoadTile ? 2 : 1;
    const bool is_wide = run_of(layout, last) >=
                         std::min(kLeastStoreBytes / share / element, widest_tile_run(lowering_, access));
    return piece >= std::min(is_wide ? kSectorBytes / share : kLineBytes, box.shape.back() * element);
  }

  // The layout for an access whose tile is in `layout`, or is wanted in it. Any serves if scratch has run
  // out.
  Layout access_layout(const Op& access, const Layout& layout, const Group& group) const {
    if (lowering_.is_frugal() || suits(access, layout, group)) return layout;
    const Shape& shape = kernel_[access.operands[0]].shape;
    const int widest = widest_tile_run(lowering_, access);
    const int last = static_cast<int>(shape.size()) - 1;
    const Layout traded = with_longer_runs(layout, last, widest, shuffle_width(group));
    return suits(access, traded, group) ? traded : cheapest_layout(shape, widest, group);
  }

  // Its operands are settled, so it can follow them.
  void settle(OpId id) {
    Op& op = kernel_[id];
    Node& settled = node(id);
    if (op.kind == OpKind::Set || op.kind == OpKind::Get) settled.layout = kernel_[op.operands[0]].layout;
    if (op.kind == OpKind::LoadTile) settled.layout = access_layout(op, *settled.layout, settled.group);
    if (op.kind == OpKind::Scatter && !settled.layout) settled.layout = current_layout(op.operands[1]);
    if (op.kind == OpKind::Reduce || op.kind == OpKind::Permute) {
      const OpId operand = op.operands[0];
      op.operands[0] = version_of(operand, current_layout(operand), op.span, settled.before);
      if (op.is_tile()) set_layout(id, *edges_.forward(op, operand, kernel_[op.operands[0]].layout));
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
      if (!wanted && layout) wanted = edges_.backward(op, tile, *layout);
      if (!wanted) wanted = current_layout(tile);
      if (is_boxed(op.kind)) wanted = access_layout(op, *wanted, node(id).group);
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
        op.kind != OpKind::LoadTile && (op.operands.empty() || edges_.backward(op, op.operands[0], layout));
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
    const Span span = op.kind == OpKind::Permute || op.kind == OpKind::LoadTile ? op.span : use;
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

  void place_versions(Region& region) {
    for (const OpId id : std::exchange(region, {})) {
      if (!nodes_.contains(id)) {
        region.push_back(id);
        for (Region& inner : kernel_[id].regions) place_versions(inner);
        continue;
      }
      const Node& placed = node(id);
      region.insert(region.end(), placed.before.begin(), placed.before.end());
      if (!placed.is_remade) region.push_back(id);
      region.insert(region.end(), placed.after.begin(), placed.after.end());
    }
  }

  const Lowering& lowering_;
  Function& kernel_;
  Edges edges_;
  std::unordered_map<OpId, Node> nodes_;
  std::vector<OpId> order_;
  std::deque<OpId> pending_;
};

}  // namespace

void assign_layouts(const Lowering& lowering) {
  if (std::ranges::none_of(lowering.kernel.ops, &Op::is_tile)) return;
  // Variables that nothing reads would tie layouts together, and hide that a region only computes.
  remove_dead_code(lowering.kernel);
  Assigner(lowering).assign();
}

}  // namespace safecuda::codegen
