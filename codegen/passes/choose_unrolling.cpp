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
}

}  // namespace safecuda::codegen
