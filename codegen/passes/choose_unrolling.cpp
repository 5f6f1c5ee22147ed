#include <algorithm>

#include "codegen/analysis/integers.h"
#include "codegen/analysis/neighbours.h"
#include "codegen/analysis/uses.h"
#include "codegen/passes/passes.h"

namespace safecuda::codegen {
namespace {

void request_unrolling(Function& kernel, OpId loop, Wide most_trips) {
  const std::optional<Wide> trips = constant_trips(kernel, CountedLoop(kernel[loop]));
  std::optional<int>& unroll = kernel[loop].info<LoopInfo>().unroll;
  if (trips && *trips <= most_trips && !unroll) unroll = 0;
}

// The whole warp runs each loop that takes the trips left over, so these should be few. LLVM and ptxas would
// leave three. Only loads that wait for other loads need more trips together.
void limit_unrolling(Function& kernel, OpId loop) {
  std::vector<OpId> loads;
  walk(kernel, kernel[loop].body(), [&](OpId id) {
    if (kernel[id].kind == OpKind::Load) loads.push_back(id);
  });
  const auto is_wide_step = [&](OpId id) {
    const AccessParts parts = access_parts(kernel, kernel[id]);
    return are_equal(kernel, parts.coordinates.front(), loop) &&
           loops_over_neighbours(kernel, kernel[id]).empty();
  };
  std::optional<int>& unroll = kernel[loop].info<LoopInfo>().unroll;
  if (!unroll && !loads.empty() && std::ranges::all_of(loads, is_wide_step) &&
      !contains(kernel, kernel[loop].body(), [&](OpId id) { return is_loop(kernel[id].kind); }) &&
      starts_at_own_data(kernel, CountedLoop(kernel[loop])))
    unroll = 2;
}

}  // namespace

void choose_unrolling(const Lowering& lowering) {
  Function& kernel = lowering.kernel;
  std::vector<OpId> in_registers;  // The coordinates of arrays that can stay there, if those are constants.
  walk(kernel, kernel.body, [&](OpId id) {
    if (!is_access(kernel[id].kind)) return;
    const AccessParts parts = access_parts(kernel, kernel[id]);
    const Op& storage = kernel[parts.storage];
    if (storage.kind != OpKind::Local) {
      for (const OpId loop : loops_over_neighbours(kernel, kernel[id]))
        request_unrolling(kernel, loop, kMaxMergedTrips);
    } else if (storage.info<StorageInfo>().bytes <= kMaxBytesInRegisters) {
      append(in_registers, parts.coordinates);
    }
  });
  const auto sources_of = [&](OpId id) {
    return is_primitive(kernel[id].kind) ? Operands(kernel[id].operands) : Operands();
  };
  for (const OpId id : reachable(std::move(in_registers), sources_of)) {
    if (kernel[id].kind == OpKind::For) request_unrolling(kernel, id, kMaxRegistersPerThread);
  }
  walk(kernel, kernel.body, [&](OpId id) {
    if (kernel[id].kind == OpKind::For && !constant_trips(kernel, CountedLoop(kernel[id])))
      limit_unrolling(kernel, id);
  });
}

}  // namespace safecuda::codegen
