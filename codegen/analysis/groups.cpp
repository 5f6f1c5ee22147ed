#include "codegen/analysis/groups.h"

#include <numeric>

namespace safecuda::codegen {
namespace {

void walk_region(const Function& kernel, const Region& region, const ThreadGroup& group,
                 const std::function<void(OpId, const ThreadGroup&)>& visit) {
  for (const OpId id : region) {
    visit(id, group);
    for (const Region& inner : kernel[id].regions)
      walk_region(kernel, inner, group_inside(kernel, id, group), visit);
  }
}

}  // namespace

ThreadGroup block_of(const Function& kernel) { return {kernel.plan.threads, kMaxBlockSize}; }

ThreadGroup group_inside(const Function& kernel, OpId id, const ThreadGroup& outer) {
  const auto* info = std::get_if<InvokeInfo>(&kernel[id].attribute);
  if (info == nullptr || info->unit != Unit::Thread) return outer;
  const int period = info->period < outer.threads ? info->period : 0;
  return {info->size, std::gcd(outer.alignment, std::gcd(info->offset, period)), id,
          info->registers ? info->registers : outer.registers};
}

void walk_groups(const Function& kernel, const std::function<void(OpId, const ThreadGroup&)>& visit) {
  walk_region(kernel, kernel.body, block_of(kernel), visit);
}

bool is_invoke_of_all(const Function& kernel, const Op& op) {
  return op.kind == OpKind::Invoke && constant_integer(kernel, invoke_parts(op).member) == 1;
}

}  // namespace safecuda::codegen
