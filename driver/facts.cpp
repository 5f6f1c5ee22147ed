#include "driver/facts.h"

#include "base/error.h"
#include "base/io/render.h"
#include "driver/compile.h"
#include "ir/build/builder.h"

namespace safecuda::driver {
namespace {

constexpr int kGateThreads = 256;

constexpr std::string_view kFactKernels =
#include "fact_kernels.inc"
    ;

}  // namespace

ir::Function gate_of(const ir::Function& entry) {
  ir::Function gate = entry;
  gate.kind = ir::FunctionKind::Kernel;
  gate.is_private = true;
  gate.shared_budget.reset();
  gate.body.clear();
  std::erase_if(gate.setup, [&](ir::OpId id) { return gate[id].kind == ir::OpKind::Latch; });
  ir::Builder setup(gate, gate.setup, gate.span);
  gate.block_size = setup.i32(kGateThreads);
  gate.plan = {.parameters = entry.plan.parameters,
               .facts = entry.plan.facts,
               .grid = {{setup.i64(1), "1"}},
               .threads = kGateThreads,
               .max_registers = std::nullopt};
  return gate;
}

runtime::FactKernelImage compile_fact_kernel(const std::string& name, const Target& target,
                                             const Cache& cache) {
  const Options options{.target = &target, .kernel = name, .deny_runtime_checks = true};
  // The path is the same from every folder, so that the cache finds it.
  Compilation compiled = compile({"/safecuda/fact_kernels.scu", kFactKernels}, options, cache);
  if (!compiled.accepted()) throw InternalError(render(compiled.diagnostics, compiled.image.sources));
  return {name, std::move(compiled.image.sources), std::move(compiled.image.entries.back())};
}

}  // namespace safecuda::driver
