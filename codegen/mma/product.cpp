#include "codegen/mma/product.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>
#include <utility>

#include "codegen/analysis/boxes.h"
#include "codegen/mma/numbers.h"
#include "codegen/mma/swizzle.h"
#include "codegen/tiles/layouts.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

constexpr int kWarpsInWarpgroup = kWarpgroupSize / kWarpSize;
constexpr int kMaxWgmmaColumns = 256;
// What a thread needs beside the registers that wgmma holds, which cannot be spilled. With fewer in
// all, ptxas has no room for mma.sync either.
constexpr int kSpareRegisters = 32;
// With narrower partial sums, wgmma would do little but read `a` again.
constexpr int kLeastPartialColumns = 32;

// Sorts tiles into families, whose members are best kept in one layout, and finds the families that want
// each row in one warp: those that are folded along rows, or that link one Mma to the a of another.
class Families {
 public:
  explicit Families(const Function& kernel) : parents_(kernel.ops.size()) {
    std::iota(parents_.begin(), parents_.end(), 0);
    std::vector<OpId> products;
    std::vector<OpId> folded;
    walk(kernel, kernel.body, [&](OpId id) {
      const Op& op = kernel[id];
      if (op.kind == OpKind::Mma) products.push_back(id);
      if (const auto* fold = std::get_if<FoldInfo>(&op.attribute); fold != nullptr && fold->axis == 1)
        folded.push_back(op.operands[0]);
      for (const OpId operand : kin_of(op)) {
        if (kernel[operand].is_tile()) parents_[root(operand)] = root(id);
      }
    });
    for (const OpId tile : folded) by_rows_.insert(root(tile));
    for (const OpId user : products) {
      const int a = root(kernel[user].operands[0]);
      if (std::ranges::any_of(products, [&](OpId maker) { return root(maker) == a; }))
        by_rows_.insert({a, root(user)});
    }
  }

  bool wants_whole_rows(OpId tile) { return by_rows_.contains(root(tile)); }

 private:
  static std::span<const OpId> kin_of(const Op& op) {
    using enum OpKind;
    if (op.kind == Mma) return std::span(op.operands).last(1);
    const bool keeps =
        op.kind == Map || op.kind == Var || op.kind == Get || op.kind == Set || op.kind == Relayout;
    return keeps ? std::span(op.operands) : std::span<const OpId>();
  }

  int root(OpId id) {
    int at = id.index;
    while (parents_[at] != at) at = parents_[at] = parents_[parents_[at]];
    return at;
  }

  std::vector<int> parents_;
  std::unordered_set<int> by_rows_;
};

bool is_fp8(Type type) { return type == Type::E4M3 || type == Type::E5M2; }
bool is_half_word(Type type) { return type == Type::F16 || type == Type::BF16; }

// Sets the types that the tensor cores multiply, if there are any that hold both operands exactly.
bool choose_tensor_types(Product& product, bool allows_tf32) {
  const Type a = product.a.stored;
  const Type b = product.b.stored;
  const auto choose = [&](Type for_a, Type for_b) {
    product.a.multiplied = for_a;
    product.b.multiplied = for_b;
    return true;
  };
  const auto is_byte = [](Type type) { return type == Type::I8 || type == Type::U8; };
  if (product.sum == Type::I32) return is_byte(a) && is_byte(b) && choose(a, b);
  if (product.sum != Type::F32) return false;
  if (is_fp8(a) && is_fp8(b)) return choose(a, b);
  if (is_half_word(a) && (a == b || is_fp8(b) || is_byte(b))) return choose(a, a);
  if (is_half_word(b) && (is_fp8(a) || is_byte(a))) return choose(b, b);
  return allows_tf32 && choose(Type::F32, Type::F32);
}

Factor factor_of(const Function& kernel, const Op& mma, int operand) {
  const Op& value = kernel[mma.operands[operand]];
  const auto& info = mma.info<MmaInfo>();
  const bool is_box = value.kind == OpKind::Box;
  return {.operand = operand,
          .is_a = operand == 0,
          .is_box = is_box,
          .is_k_major = is_box && (operand == 0 ? !info.a_transposed : info.b_transposed),
          .stored = is_box ? kernel[value.operands[0]].info<ArrayInfo>().element : value.type,
          .multiplied = mma.type,
          .lines = mma.shape[operand]};
}

class Planner {
 public:
  Planner(const Lowering& lowering, bool assumes_staging)
      : lowering_(lowering),
        kernel_(lowering.kernel),
        families_(kernel_),
        assumes_staging_(assumes_staging),
        launched_(register_limit(kernel_.plan.threads, kernel_.plan.max_registers)) {}

  Products plan() {
    visit(kernel_.body, block_of(kernel_), launched_);
    return std::move(products_);
  }

 private:
  void visit(const Region& region, const Group& group, int registers) {
    for (const OpId id : region) {
      const Op& op = kernel_[id];
      if (op.kind == OpKind::Mma) products_.emplace(id, plan(id, group, registers));
      const auto* invoke = std::get_if<InvokeInfo>(&op.attribute);
      for (const Region& inner : op.regions) {
        visit(inner, group_inside(kernel_, id, group),
              invoke != nullptr ? invoke->registers.value_or(registers) : registers);
      }
    }
  }

  Product plan(OpId id, const Group& group, int registers) {
    const Op& mma = kernel_[id];
    Product product{.group = group,
                    .a = factor_of(kernel_, mma, 0),
                    .b = factor_of(kernel_, mma, 1),
                    .depth = kernel_[mma.operands[0]].shape[mma.info<MmaInfo>().a_transposed ? 0 : 1],
                    .sum = mma.type};
    if (!group.is_made_of(kWarpSize) || std::min(registers, launched_) < kSpareRegisters ||
        !choose_tensor_types(product, mma.info<MmaInfo>().tf32))
      return for_threads(product);
    for (Factor* factor : {&product.a, &product.b}) {
      factor->is_paired = factor->is_box && !factor->is_k_major && size_of(factor->multiplied) == 1 &&
                          factor->lines % kChunkBytes == 0 && product.depth % kChunkBytes == 0 &&
                          has_aligned_rows(kernel_, kernel_[mma.operands[factor->operand]], kChunkBytes);
    }
    if (const std::optional<Product> wide = for_warpgroups(mma, product, registers)) return *wide;
    const bool wants_whole_rows = families_.wants_whole_rows(id);
    // wgmma asks much less of its first operand than of its second, so the transposed product may suit it.
    if (product.a.is_box && product.b.is_box && !wants_whole_rows) {
      if (const std::optional<Product> wide = for_warpgroups(mma, transposed(product), registers))
        return *wide;
    }
    return for_warps(product, wants_whole_rows);
  }

  static Product transposed(Product product) {
    std::swap(product.a, product.b);
    std::swap(product.a.is_a, product.b.is_a);
    return product;
  }

  // The way to deal `units` out over the two axes that costs least, of those that `cost` accepts.
  template <typename Cost>
  static std::optional<Product> cheapest(const Product& product, int units, const Cost& cost) {
    std::optional<Product> best;
    decltype(cost(*best)) least;
    for (int across = 1; across <= units; across++) {
      if (units % across != 0) continue;
      Product trial = product;
      trial.a.ways = units / across;
      trial.b.ways = across;
      if (const auto price = cost(trial); price && (!least || *price < *least)) {
        least = price;
        best = trial;
      }
    }
    return best;
  }

  // A thread loads each of its lines, and multiplies each pair of them.
  static Product for_threads(const Product& product) {
    const auto cost = [](Product& trial) {
      for (Factor* factor : {&trial.a, &trial.b}) {
        const int share = ceil_div(factor->lines, factor->ways);
        const bool has_neighbours = factor->is_box ? !factor->is_k_major : factor->operand == 1;
        factor->run = has_neighbours ? std::gcd(share, kChunkBytes / size_of(factor->stored)) : 1;
        factor->blocks = share / factor->run;
      }
      const int rows = trial.a.blocks * trial.a.run;
      const int columns = trial.b.blocks * trial.b.run;
      return std::optional(std::pair(rows * columns + rows + columns, columns));
    };
    return cheapest(product, product.group.threads, cost).value_or(product);
  }

  static void cut_into_fragments(Product& product) {
    product.a.blocks = ceil_div(product.a.lines, kFragmentRows * product.a.ways);
    product.b.blocks = ceil_div(product.b.lines, kFragmentColumns * product.b.ways);
    if (product.b.is_paired) product.b.blocks += product.b.blocks % 2;
  }

  static Product for_warps(Product product, bool wants_whole_rows) {
    product.engine = Engine::Warp;
    const auto cost = [&](Product& trial) {
      cut_into_fragments(trial);
      const int instructions = trial.a.blocks * trial.b.blocks;
      const int words = 4 * trial.a.blocks + 2 * trial.b.blocks;
      // Rows decide alone, so that every Mma of a chain deals them out alike.
      if (wants_whole_rows) return std::optional(std::pair(trial.a.blocks, trial.a.ways));
      return std::optional(std::pair(2 * instructions + words, 0));
    };
    return cheapest(product, product.group.threads / kWarpSize, cost).value_or(product);
  }

  // Whether a descriptor can name each `lines` of the factor, for each step of k.
  bool can_describe(const Op& mma, const Factor& factor, int lines) const {
    if (factor.stored != factor.multiplied || factor.lines % lines != 0) return false;
    if (assumes_staging_) return true;
    if (!factor.is_box) return false;
    const BoxParts box = box_parts(kernel_, kernel_[mma.operands[factor.operand]]);
    const int swizzle = kernel_[box.array].info<ArrayInfo>().swizzle;
    const int size = size_of(factor.stored);
    const auto origin = box.origin.last(2);
    if (swizzle == 0 || known_multiple(kernel_, origin[0]) < kSwizzleRows) return false;
    const int64_t start_bytes = known_multiple(kernel_, origin[1]) * size;
    if (factor.is_k_major) return start_bytes >= kStepBytes;
    return size == 2 && start_bytes >= swizzle && lines * size % swizzle == 0;
  }

  std::optional<Product> for_warpgroups(const Op& mma, Product product, int registers) const {
    if (!lowering_.target.has_wgmma() || !product.group.is_made_of(kWarpgroupSize) ||
        product.depth % product.step_elements() != 0 || product.a.lines <= kWarpgroupRows / 2)
      return std::nullopt;
    product.engine = Engine::Warpgroup;
    product.b.has_descriptor = true;
    const auto cost = [&](Product& trial) -> std::optional<int> {
      const int rows_at_once = trial.a.ways * kWarpgroupRows;
      trial.a.ways *= kWarpsInWarpgroup;
      cut_into_fragments(trial);
      trial.a.has_descriptor = trial.a.is_box && can_describe(mma, trial.a, rows_at_once);
      const int columns = trial.b.blocks * kFragmentColumns;
      const int held = trial.a.blocks * (columns / 2 + (trial.a.has_descriptor ? 0 : 4 * trial.steps()));
      const bool is_a_shape =
          columns <= kMaxWgmmaColumns && (trial.sum != Type::I32 || columns <= 24 || columns % 16 == 0);
      if (!is_a_shape || columns * trial.b.ways != trial.b.lines || held + kSpareRegisters > registers ||
          columns / 2 + kSpareRegisters > launched_ || !can_describe(mma, trial.b, columns))
        return std::nullopt;
      if (!trial.multiplies_fp8()) return trial.a.blocks * (columns + kWarpgroupRows);
      const int room = (registers - kSpareRegisters - held) * 2 / kFragmentColumns;  // In fragments.
      if (room * kFragmentColumns < std::min(columns, kLeastPartialColumns)) return std::nullopt;
      const int parts = ceil_div(trial.b.blocks, room);
      trial.partial_columns = ceil_div(trial.b.blocks, parts) * kFragmentColumns;
      return trial.a.blocks * (columns + parts * kWarpgroupRows);
    };
    return cheapest(product, product.group.threads / kWarpgroupSize, cost);
  }

  const Lowering& lowering_;
  const Function& kernel_;
  Families families_;
  bool assumes_staging_;
  // The registers that a thread starts with. ptxas holds each instruction to these, whatever a group gains.
  int launched_;
  Products products_;
};

}  // namespace

Products plan_products(const Lowering& lowering, bool assumes_staging) {
  return Planner(lowering, assumes_staging).plan();
}

bool has_aligned_rows(const Function& kernel, const Op& box, int bytes) {
  const BoxParts parts = box_parts(kernel, box);
  const auto& info = kernel[parts.array].info<ArrayInfo>();
  const int size = size_of(info.element);
  if (known_multiple(kernel, parts.origin.back()) * size < bytes) return false;
  if (info.swizzle != 0) return true;
  const auto strides = array_parts(kernel[parts.array]).strides;
  const auto is_aligned = [&](OpId stride) { return known_integer(kernel, stride) % bytes == 0; };
  const Op& storage = kernel[parts.storage];
  const bool slots_are_aligned = storage.kind != OpKind::Slot ||
                                 kernel[storage.operands[0]].info<PipelineInfo>().slot_bytes % bytes == 0;
  return slots_are_aligned && info.offset % bytes == 0 && known_integer(kernel, strides.back()) == size &&
         std::ranges::all_of(strides.first(strides.size() - 1), is_aligned);
}

}  // namespace safecuda::codegen
