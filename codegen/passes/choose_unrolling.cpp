#include <unordered_set>

#include "codegen/analysis/integers.h"
#include "codegen/analysis/neighbours.h"
#include "codegen/passes/passes.h"

namespace safecuda::codegen {
namespace {

void request_unrolling(Function& kernel, OpId loop, Wide most_trips) {
  const std::optional<Wide> trips = constant_trips(kernel, CountedLoop(kernel[loop]));
  std::optional<int>& unroll = kernel[loop].info<LoopInfo>().unroll;
  if (trips && *trips <= most_trips && !unroll) unroll = 0;
}

// Unrolls the loops whose counters `value` is computed from.
void make_constant(Function& kernel, OpId value, std::unordered_set<OpId>& visited) {
  std::vector<OpId> pending = {value};
  while (!pending.empty()) {
    const OpId id = pending.back();
    pending.pop_back();
    if (!visited.insert(id).second) continue;
    const Op& op = kernel[id];
    if (op.kind == OpKind::For) request_unrolling(kernel, id, kMaxRegistersPerThread);
    if (is_primitive(op.kind)) append(pending, op.operands);
  }
}

}  // namespace

void choose_unrolling(const Lowering& lowering) {
  Function& kernel = lowering.kernel;
  std::unordered_set<OpId> visited;
  walk(kernel, kernel.body, [&](OpId id) {
    if (!is_access(kernel[id].kind)) return;
    const AccessParts parts = access_parts(kernel, kernel[id]);
    const Op& storage = kernel[parts.storage];
    if (storage.kind != OpKind::Local) {
      for (const OpId loop : loops_over_neighbours(kernel, kernel[id]))
        request_unrolling(kernel, loop, kMaxMergedTrips);
    } else if (storage.info<StorageInfo>().bytes <= kMaxBytesInRegisters) {
      for (const OpId coordinate : parts.coordinates) make_constant(kernel, coordinate, visited);
    }
  });
}

}  // namespace safecuda::codegen
