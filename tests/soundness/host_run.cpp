#include "tests/soundness/host_run.h"

#include "codegen/codegen.h"
#include "runtime/cpu/cpu_queue.h"
#include "runtime/launch/launch_fault.h"

namespace safecuda::soundness {

runtime::Program load(const ir::Module& module, const Sources& sources, const Target& target) {
  runtime::Image image{sources, std::string(target.name)};
  for (const ir::Function& function : module.functions) {
    if (function.kind == ir::FunctionKind::Definition) continue;
    runtime::EntryImage& entry = image.entries.emplace_back(runtime::EntryImage{function});
    Diagnostics overruns;
    if (function.kind == ir::FunctionKind::Kernel)
      entry.lowered = codegen::lower(function, target, ir::Variant::General, overruns);
  }
  return runtime::Program(std::move(image));
}

// What the checker proved of each launch, its launcher must admit.
HostRun run_host(const runtime::Entry& host, const Specimen& specimen, const Inputs& inputs, bool lowered) {
  HostRun run{inputs.memory};
  const auto warn = [&](const Diagnostic& warning, const Sources& sources) {
    run.finding = {"unwritten read", render_without_code(warning, sources)};
  };
  runtime::CpuQueue queue({.lowered = lowered, .warn = warn});
  try {
    host.launch(inputs.arguments_in(run.memory.data(), queue.memory()), queue);
  } catch (const runtime::LaunchFault& fault) {
    run.finished = false;
    if (fault.cause() != runtime::LaunchFault::Cause::FailedCheck && !specimen.mentions(kMayBeRefusedComment))
      run.finding = {"failed launch", fault.what()};
  }
  return run;
}

}  // namespace safecuda::soundness
