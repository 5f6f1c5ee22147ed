#include <unordered_set>

#include "codegen/analysis/instructions.h"
#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"
#include "ir/nvidia/machine.h"
#include "ir/shared_memory.h"

namespace safecuda::codegen {

using namespace ir;

void place_shared_memory(const Lowering& lowering) {
  Function& kernel = lowering.kernel;
  const std::unordered_set<OpId> ordering =
      lay_out_lowered_shared_memory(kernel, lowering.target, lowering.diagnostics);
  const bool needs_fence = engines_of(kernel).async_proxy;
  rewrite_ops(kernel, [&](Builder& builder, OpId id, const Group& group) {
    if (ordering.contains(id)) {
      if (needs_fence) add_instruction(builder, {Instruction::FenceProxy});
      if (kernel[id].kind == OpKind::Gap) add_barrier(builder, group);
    }
    return kernel[id].kind == OpKind::Gap ? OpId{} : id;
  });
}

}  // namespace safecuda::codegen
