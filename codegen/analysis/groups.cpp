#include "codegen/analysis/groups.h"

#include <numeric>

#include "target/target.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

void walk_region(const Function& kernel, const Region& region, const Group& group,
                 const std::function<void(OpId, const Group&)>& visit) {
  for (const OpId id : region) {
    visit(id, group);
    for (const Region& inner : kernel[id].regions)
      walk_region(kernel, inner, group_inside(kernel, id, group), visit);
  }
}

}  // namespace

Group block_of(const Function& kernel) { return {kernel.plan.threads, kMaxBlockSize}; }

Group group_inside(const Function& kernel, OpId id, const Group& outer) {
  const auto* info = std::get_if<InvokeInfo>(&kernel[id].attribute);
  if (info == nullptr || info->unit != Unit::Thread) return outer;
  const int period = info->period < outer.threads ? info->period : 0;
  return {info->size, std::gcd(outer.alignment, std::gcd(info->offset, period)), id};
}

void walk_groups(const Function& kernel, const std::function<void(OpId, const Group&)>& visit) {
  walk_region(kernel, kernel.body, block_of(kernel), visit);
}

OpId add_rank(Builder& builder, const Group& group) {
  Function& kernel = builder.function();
  const OpId thread = builder.add(OpKind::ThreadId, Type::I32);
  const OpId rank =
      group.invoke ? builder.binary(OpKind::Sub, thread, kernel[group.invoke].operands[1]) : thread;
  kernel[rank].exact = rank != thread;
  kernel[rank].range = Range{0, group.threads - 1};
  return rank;
}

void add_barrier(Builder& builder, const Group& group) {
  if (group.threads == 1) return;
  builder.add(OpKind::Barrier, Type::Void, {},
              BarrierInfo{.reach = group.invoke ? BarrierReach::Group : BarrierReach::Block,
                          .what = "a tile operation"});
}

}  // namespace safecuda::codegen
