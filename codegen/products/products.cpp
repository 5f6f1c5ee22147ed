#include "codegen/products/products.h"

#include <llvm/ADT/IntEqClasses.h>
#include <llvm/ADT/STLExtras.h>

#include <algorithm>

#include "codegen/passes/rewrite.h"

namespace safecuda::codegen {
namespace {

// The operands that are best kept in the layout of the operation's own tile.
Operands kin_of(const Op& op) {
  using enum OpKind;
  if (op.kind == Mma) return std::span(op.operands).last(1);
  const bool keeps =
      op.kind == Map || op.kind == Var || op.kind == Get || op.kind == Set || op.kind == Relayout;
  return keeps ? std::span(op.operands) : Operands();
}

// Sorts tiles into families of kin, and gives the Mmas of the families that want each row in one warp: those
// that are folded along rows, or that link one Mma to the a of another.
std::vector<OpId> products_by_rows(const Function& kernel) {
  llvm::IntEqClasses families(kernel.ops.size());
  std::vector<OpId> products;
  std::vector<OpId> by_rows;
  walk(kernel, kernel.body, [&](OpId id) {
    const Op& op = kernel[id];
    if (op.kind == OpKind::Mma) products.push_back(id);
    if (const auto* fold = std::get_if<FoldInfo>(&op.attribute); fold != nullptr && fold->axis == 1)
      by_rows.push_back(op.operand());
    for (const OpId operand : kin_of(op)) {
      if (kernel[operand].is_tile()) families.join(operand.index, id.index);
    }
  });
  const auto has_kin = [&](OpId tile, Operands others) {
    const auto family_of = [&](OpId id) { return families.findLeader(id.index); };
    return std::ranges::count(others, family_of(tile), family_of) != 0;
  };
  for (const OpId user : products) {
    if (const OpId a = mma_parts(kernel[user]).a; has_kin(a, products))
      by_rows.insert(by_rows.end(), {a, user});
  }
  std::erase_if(products, [&](OpId mma) { return !has_kin(mma, by_rows); });
  return products;
}

}  // namespace

Products::Products(const Lowering& lowering, Placing placing) {
  const Function& kernel = lowering.kernel;
  if (!contains(kernel, kernel.body, OpKind::Mma)) return;
  engines_ = lowering.backend.engines(lowering);
  engines_.push_back(multiply_add_engine());
  const std::vector<OpId> by_rows = products_by_rows(kernel);
  walk_groups(kernel, [&](OpId id, const ThreadGroup& group) {
    const Op& op = kernel[id];
    if (op.kind != OpKind::Mma) return;
    const int depth = kernel[mma_parts(op).a].shape[op.info<MmaInfo>().a_transposed ? 0 : 1];
    const Product product{
        &lowering, id, group, depth, op.type, llvm::is_contained(by_rows, id), placing == Placing::Open};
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
