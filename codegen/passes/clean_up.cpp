// The passes that only take operations away.
#include <ranges>

#include "codegen/interfaces/backend.h"
#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"
#include "ir/shared_memory.h"

namespace safecuda::codegen {
namespace {

bool is_only_a_value(const Backend& backend, const Op& op) {
  if (op.kind == OpKind::Machine) return backend.is_removable(op);
  return effect_of(op.kind) == Effect::Pure || op.kind == OpKind::Get || op.kind == OpKind::Var ||
         op.kind == OpKind::Box;
}

}  // namespace

void drop_markers(const Lowering& lowering) {
  Function& kernel = lowering.kernel;
  const bool keeps_gaps = has_tiles_or_teams(kernel);
  erase_ops(kernel, kernel.body, [&](OpId id) {
    const Op& op = kernel[id];
    if (op.kind == OpKind::Gap) return !keeps_gaps || !op.info<GapInfo>().uniform;
    return effect_of(op.kind) == Effect::Marker;
  });
  replace_values(kernel, [&](OpId id) {
    Op& op = kernel[id];
    if (op.kind == OpKind::Check && op.info<CheckInfo>().proved)
      op = {.kind = OpKind::Const, .type = Type::Bool, .span = op.span, .attribute = Bits{1}};
    return op.kind == OpKind::Relayed ? relayed_parts(op).carried : OpId{};
  });
}

void remove_dead_code(const Lowering& lowering) {
  Function& kernel = lowering.kernel;
  std::vector<OpId> order;
  walk(kernel, kernel.body, [&](OpId id) { order.push_back(id); });

  // Every use follows its definition, so one backward sweep finds all that is needed.
  std::vector<bool> needed(kernel.ops.size());
  for (const OpId id : std::views::reverse(order)) {
    const Op& op = kernel[id];
    if (is_only_a_value(lowering.backend, op) && !needed[id.index]) continue;
    needed[id.index] = true;
    for (const OpId operand : op.operands) needed[operand.index] = true;
  }
  erase_ops(kernel, kernel.body, [&](OpId id) { return !needed[id.index]; });
}

}  // namespace safecuda::codegen
