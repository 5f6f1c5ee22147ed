#include "codegen/analysis/early_start.h"

#include <algorithm>

#include "codegen/analysis/integers.h"
#include "ir/nvidia/machine.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

// Whether it only computes, or sets up shared memory, and then goes on.
bool only_prepares(const Function& kernel, const Op& op) {
  if (op.kind == OpKind::Machine) {
    return is_instruction(op, Instruction::BarrierInit) || is_instruction(op, Instruction::FenceInit) ||
           is_instruction(op, Instruction::FenceProxy) || is_instruction(op, Instruction::ClusterSync);
  }
  const Effect effect = effect_of(op.kind);
  if (op.kind != OpKind::If && op.kind != OpKind::For) {
    return effect == Effect::Pure || effect == Effect::Declares || op.kind == OpKind::Get ||
           op.kind == OpKind::Set || op.kind == OpKind::Barrier || op.kind == OpKind::Shuffle;
  }
  return std::ranges::all_of(op.regions, [&](const Region& region) {
    return std::ranges::all_of(region, [&](OpId id) { return only_prepares(kernel, kernel[id]); });
  });
}

bool is_entered_by_all(const Function& kernel, const Op& op) {
  if (op.kind != OpKind::Invoke) return op.kind == OpKind::Block || op.kind == OpKind::Call;
  return op.info<InvokeInfo>().team == 0 && integer_of(kernel, op.operands[0]) == 1;
}

OpId first_work(const Function& kernel, const Region& region) {
  for (const OpId id : region) {
    const Op& op = kernel[id];
    if (const OpId inner = is_entered_by_all(kernel, op) ? first_work(kernel, op.regions[0]) : OpId{})
      return inner;
    if (!is_entered_by_all(kernel, op) && !only_prepares(kernel, op)) return id;
  }
  return {};
}

}  // namespace

OpId find_launch_wait(const Function& kernel) {
  return kernel.plan.tensor_maps.empty() || kernel.plan.cooperative ? OpId{}
                                                                    : first_work(kernel, kernel.body);
}

}  // namespace safecuda::codegen
