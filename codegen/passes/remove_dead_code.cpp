#include <ranges>

#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"

namespace safecuda::codegen {

using namespace ir;

void remove_dead_code(Function& kernel) {
  std::vector<OpId> order;
  walk(kernel, kernel.body, [&](OpId id) { order.push_back(id); });

  // Every use follows its definition, so one backward sweep finds all that is needed.
  std::vector<bool> needed(kernel.ops.size());
  for (const OpId id : std::views::reverse(order)) {
    const Op& op = kernel[id];
    const bool is_only_a_value =
        traits_of(op.kind).effect == Effect::Pure || op.kind == OpKind::Get || op.kind == OpKind::Var;
    if (is_only_a_value && !needed[id.index]) continue;
    needed[id.index] = true;
    for (const OpId operand : op.operands) needed[operand.index] = true;
  }
  erase_ops(kernel, kernel.body, [&](OpId id) { return !needed[id.index]; });
}

}  // namespace safecuda::codegen
