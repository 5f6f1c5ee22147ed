// Proposes a layout of shared memory, and holds it against the budgets.
#include "checker/place/place.h"
#include "ir/memory/shared_memory.h"

namespace safecuda::checker {

// Reuse matters once shared memory has two uses. Lowering also asks the Gaps whether a loop of products may
// hold barriers.
bool needs_uniform_gaps(const ir::Function& function) {
  int uses = 0;
  ir::walk(function, function.body, [&](ir::OpId id) {
    const ir::Op& op = function[id];
    uses += op.kind == ir::OpKind::Shared || op.kind == ir::OpKind::Mma ||
            (op.kind == ir::OpKind::Call && op.info<ir::CallInfo>().shared_budget);
  });
  return uses >= (ir::has_tiles_or_teams(function) ? 1 : 2);
}

ir::Function with_shared_layout(const Analysis& analysis) {
  ir::Function function = analysis.function;
  Diagnostics overruns;
  ir::lay_out_shared_memory(function, *analysis.options.target, overruns);
  for (const Diagnostic& overrun : overruns.all()) analysis.failures.add({claim::FitsSharedMemory{overrun}});
  return function;
}

}  // namespace safecuda::checker
