#include "checker/accept/annotate.h"

#include "base/error.h"
#include "checker/prove/proofs.h"

namespace safecuda::checker {
namespace {

using ir::OpKind;

ir::Region* region_holding(ir::Function& function, ir::Region& region, ir::OpId wanted) {
  for (const ir::OpId id : region) {
    if (id == wanted) return &region;
    for (ir::Region& inner : function[id].regions) {
      if (ir::Region* found = region_holding(function, inner, wanted)) return found;
    }
  }
  return nullptr;
}

// A Gap becomes the barrier. A clearing's declaration gets it on one side.
void insert(ir::Function& function, const Trace& trace, const Barrier& barrier) {
  const Collective& place = *barrier.place;
  ir::BarrierInfo info{.reach = barrier.within_warps                   ? ir::BarrierReach::Warp
                                : place.group.unit == ir::Unit::Thread ? ir::BarrierReach::Group
                                                                       : ir::BarrierReach::Block,
                       .what = "an inserted barrier",
                       .for_clearing = !barrier.cause || barrier.cause->is_with_clearing()};
  if (barrier.cause) {
    info.after = function[barrier.cause->first->at.op].span;
    info.before = function[barrier.cause->second->at.op].span;
  }
  ir::Op& op = function[place.at.op];
  if (op.kind == OpKind::Gap) {
    op.kind = OpKind::Barrier;
    op.attribute = std::move(info);
    return;
  }
  info.what = "clearing `" + op.info<ir::StorageInfo>().name + "`";
  const bool is_after =
      std::ranges::any_of(trace.clearings, [&](const Clearing& sides) { return &sides.after == &place; });
  ir::Region& region = *region_holding(function, function.body, place.at.op);
  region.insert(std::ranges::find(region, place.at.op) + (is_after ? 1 : 0),
                function.ops.add({.kind = OpKind::Barrier, .span = op.span, .attribute = std::move(info)}));
}

}  // namespace

void lay_out_shared_memory(ir::Function& function, const Analysis& analysis) {
  if (analysis.advisor.needs_uniform_gaps(function)) {
    for (const Collective& gap : analysis.trace.gaps)
      function[gap.at.op].info<ir::GapInfo>().uniform = rules_out(analysis, divergence(analysis, gap));
  }
  const ir::Function proposal = analysis.advisor.with_shared_layout(analysis);
  function.plan.budgeted_shared_bytes = proposal.plan.budgeted_shared_bytes;
  function.plan.shared_bytes = proposal.plan.shared_bytes;
  ir::walk(function, function.body, [&](ir::OpId id) {
    if (function[id].kind == OpKind::Shared)
      function[id].info<ir::StorageInfo>().offset = proposal[id].info<ir::StorageInfo>().offset;
    if (function[id].kind == OpKind::Invoke)
      function[id].info<ir::InvokeInfo>().shared_stride = proposal[id].info<ir::InvokeInfo>().shared_stride;
  });
  if (analysis.failures.empty() && !is_shared_layout_sound(function, *analysis.options.target))
    throw InternalError("the proposed layout of shared memory is unsound");
}

void annotate(ir::Function& function, const Trace& trace, const Results& results) {
  for (ir::OpId id{0}; const Learned& learned : trace.learned) {
    ir::Op& op = function[{id.index++}];
    op.exact = learned.exact;
    op.range = learned.range;
    if (op.kind == OpKind::Check) op.info<ir::CheckInfo>().proved = learned.passes;
  }
  for (const auto& [check, proved, on_data] : results.checks) {
    function[check].info<ir::CheckInfo>().proved = proved;
    function[check].info<ir::CheckInfo>().on_data = on_data;
  }
  for (const ir::OpId id : results.pipelines.lagging_rings)
    function[id].info<ir::PipelineInfo>().may_lag = true;
  for (const ir::OpId id : results.pipelines.multicasts) function[id].info<ir::CopyInfo>().multicast = true;
  for (const ir::OpId id : results.overwritten)
    function[id].info<ir::StorageInfo>().start = ir::Start::Overwritten;
  for (const Barrier& barrier : results.barriers) insert(function, trace, barrier);
}

}  // namespace safecuda::checker
