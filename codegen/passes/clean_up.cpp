// The passes that only take operations away.
#include "codegen/interfaces/backend.h"
#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"
#include "ir/memory/shared_memory.h"

namespace safecuda::codegen {
namespace {

bool is_only_a_value(const Lowering& lowering, const Op& op) {
  if (op.kind == OpKind::Machine) return lowering.backend.is_removable(op);
  if (op.kind == OpKind::Map) return only_computes(lowering.kernel, op);
  if (op.kind == OpKind::LoadTile || op.kind == OpKind::Gather || is_of(op.kind, OpClass::TileMove))
    return true;
  return effect_of(op.kind) == Effect::Pure || op.kind == OpKind::Get || op.kind == OpKind::Var ||
         op.kind == OpKind::Box;
}

}  // namespace

void drop_markers(const Lowering& lowering) {
  Function& kernel = lowering.kernel;
  const bool keeps_gaps = has_tiles_or_teams(kernel);
  rewrite_ops(kernel, [&](Builder&, OpId id, const ThreadGroup&) {
    Op& op = kernel[id];
    if (op.kind == OpKind::Gap && keeps_gaps && op.info<GapInfo>().uniform) return id;
    if (effect_of(op.kind) == Effect::Marker) return OpId{};
    if (op.kind == OpKind::Check && op.info<CheckInfo>().proved)
      op = {.kind = OpKind::Const, .type = Type::Bool, .span = op.span, .attribute = Bits{1}};
    return op.kind == OpKind::Relayed ? relayed_parts(op).carried : id;
  });
}

void remove_dead_code(const Lowering& lowering) {
  erase_unused(lowering.kernel, [&](OpId id) { return is_only_a_value(lowering, lowering.kernel[id]); });
}

}  // namespace safecuda::codegen
