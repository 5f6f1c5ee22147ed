#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"
#include "ir/shared_memory.h"

namespace safecuda::codegen {

using namespace ir;

void drop_markers(Function& kernel) {
  const bool keeps_gaps = has_tiles_or_teams(kernel);
  erase_ops(kernel, kernel.body, [&](OpId id) {
    const Op& op = kernel[id];
    if (op.kind == OpKind::Gap) return !keeps_gaps || !op.info<GapInfo>().uniform;
    return effect_of(op.kind) == Effect::Marker;
  });
  replace_values(kernel, [&](OpId id) {
    Op& op = kernel[id];
    if (op.kind == OpKind::Check && op.info<CheckInfo>().proved) {
      op = {.kind = OpKind::Const, .type = Type::Bool, .span = op.span, .attribute = Bits{1}};
    }
    return op.kind == OpKind::Relayed ? op.operands[0] : OpId{};
  });
}

}  // namespace safecuda::codegen
