// Lets a kernel prepare its rings while the stream's previous kernel is still ending.
#include "codegen/analysis/uses.h"
#include "codegen/nvidia/ptx/ptx_emitter.h"
#include "ir/nvidia/machine.h"

namespace safecuda::codegen::emit {
namespace {

// Whether the operation itself only computes, or sets up shared memory, and then goes on.
bool only_prepares(const Op& op) {
  using enum OpKind;
  if (op.kind == Machine) {
    return is_instruction(op, Instruction::BarrierInit) || is_instruction(op, Instruction::FenceInit) ||
           is_instruction(op, Instruction::FenceProxy) || is_instruction(op, Instruction::ClusterSync);
  }
  const Effect effect = effect_of(op.kind);
  return effect == Effect::Pure || effect == Effect::Declares || op.kind == Get || op.kind == Set ||
         op.kind == Barrier || op.kind == Shuffle || op.kind == If || op.kind == For;
}

bool is_entered_by_all(const Function& kernel, const Op& op) {
  return op.kind == OpKind::Block || op.kind == OpKind::Call ||
         (is_invoke_of_all(kernel, op) && op.info<InvokeInfo>().team == 0);
}

OpId first_work(const Function& kernel, const Region& region) {
  const auto works = [&](OpId id) { return !only_prepares(kernel[id]); };
  for (const OpId id : region) {
    if (is_entered_by_all(kernel, kernel[id])) {
      if (const OpId inner = first_work(kernel, kernel[id].body())) return inner;
    } else if (contains(kernel, id, works)) {
      return id;
    }
  }
  return {};
}

}  // namespace

OpId find_launch_wait(const Function& kernel) {
  if (kernel.plan.tensor_maps.empty() || kernel.plan.cooperative) return {};
  return first_work(kernel, kernel.body);
}

void PtxEmitter::before(OpId id) {
  if (id != launch_wait) return;
  create_ptx(*this, AsmEffect::Collective, getVoidTy(),
             "griddepcontrol.wait; griddepcontrol.launch_dependents;");
  launch_wait = {};
}

}  // namespace safecuda::codegen::emit
