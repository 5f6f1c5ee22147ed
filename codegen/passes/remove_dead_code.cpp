#include <ranges>

#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"
#include "ir/nvidia/machine.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

bool is_only_a_value(const Op& op) {
  if (op.kind == OpKind::Machine) return is_removable(op.info<MachineInfo>().instruction);
  return effect_of(op.kind) == Effect::Pure || op.kind == OpKind::Get || op.kind == OpKind::Var ||
         op.kind == OpKind::Box;
}

}  // namespace

void remove_dead_code(Function& kernel) {
  std::vector<OpId> order;
  walk(kernel, kernel.body, [&](OpId id) { order.push_back(id); });

  // Every use follows its definition, so one backward sweep finds all that is needed.
  std::vector<bool> needed(kernel.ops.size());
  for (const OpId id : std::views::reverse(order)) {
    const Op& op = kernel[id];
    if (is_only_a_value(op) && !needed[id.index]) continue;
    needed[id.index] = true;
    for (const OpId operand : op.operands) needed[operand.index] = true;
  }
  erase_ops(kernel, kernel.body, [&](OpId id) { return !needed[id.index]; });
}

}  // namespace safecuda::codegen
