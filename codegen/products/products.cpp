#include "codegen/products/products.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "codegen/passes/rewrite.h"

namespace safecuda::codegen {
namespace {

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
        folded.push_back(op.operand());
      for (const OpId operand : kin_of(op)) {
        if (kernel[operand].is_tile()) parents_[root(operand)] = root(id);
      }
    });
    for (const OpId tile : folded) by_rows_.insert(root(tile));
    for (const OpId user : products) {
      const int a = root(mma_parts(kernel[user]).a);
      if (std::ranges::any_of(products, [&](OpId maker) { return root(maker) == a; }))
        by_rows_.insert({a, root(user)});
    }
  }

  bool wants_whole_rows(OpId tile) { return by_rows_.contains(root(tile)); }

 private:
  static Operands kin_of(const Op& op) {
    using enum OpKind;
    if (op.kind == Mma) return std::span(op.operands).last(1);
    const bool keeps =
        op.kind == Map || op.kind == Var || op.kind == Get || op.kind == Set || op.kind == Relayout;
    return keeps ? std::span(op.operands) : Operands();
  }

  int root(OpId id) {
    int at = id.index;
    while (parents_[at] != at) at = parents_[at] = parents_[parents_[at]];
    return at;
  }

  std::vector<int> parents_;
  std::unordered_set<int> by_rows_;
};

}  // namespace

Products::Products(const Lowering& lowering, Placing placing) {
  const Function& kernel = lowering.kernel;
  if (!contains(kernel, kernel.body, OpKind::Mma)) return;
  engines_ = lowering.backend.engines(lowering);
  engines_.push_back(multiply_add_engine());
  Families families(kernel);
  walk_groups(kernel, [&](OpId id, const ThreadGroup& group) {
    const Op& op = kernel[id];
    if (op.kind != OpKind::Mma) return;
    const int depth = kernel[mma_parts(op).a].shape[op.info<MmaInfo>().a_transposed ? 0 : 1];
    const Product product{
        &lowering, id, group, depth, op.type, families.wants_whole_rows(id), placing == Placing::Open};
    takers_[id] =
        std::ranges::find_if(engines_, [&](const auto& engine) { return engine->take(product); })->get();
  });
}

void lower_mma(const Lowering& lowering) {
  const Products products(lowering);
  if (products.empty()) return;
  for (const auto& engine : products.engines()) engine->prepare();
  rewrite_ops(lowering.kernel, [&](Builder& builder, OpId id, const ThreadGroup&) {
    return builder[id].kind == OpKind::Mma ? products.engine_of(id).write(builder, id) : id;
  });
}

}  // namespace safecuda::codegen
