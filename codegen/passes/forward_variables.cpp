#include <unordered_set>

#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"

namespace safecuda::codegen {

using namespace ir;

void forward_variables(Function& kernel) {
  std::unordered_set<OpId> assigned;
  const auto note_assignments = [&](OpId id) {
    const Op& op = kernel[id];
    if (op.kind == OpKind::Set) assigned.insert(op.operands[0]);
    if (op.kind == OpKind::Asm) assigned.insert(op.operands.begin(), op.operands.end());
  };
  walk(kernel, kernel.setup, note_assignments);
  walk(kernel, kernel.body, note_assignments);
  replace_values(kernel, [&](OpId id) {
    const Op& op = kernel[id];
    const bool is_fixed = op.kind == OpKind::Get && !assigned.contains(op.operands[0]);
    return is_fixed ? kernel[op.operands[0]].operands[0] : OpId{};
  });
}

}  // namespace safecuda::codegen
