#include "tests/soundness/gpu.h"

#include "codegen/codegen.h"
#include "runtime/cuda/stream_queue.h"
#include "runtime/launch_fault.h"

namespace safecuda::soundness {

GpuKernel::GpuKernel(const ir::Function& checked, const ir::Function& lowered,
                     std::shared_ptr<const Sources> sources, const Target& target)
    : image_{checked, lowered, codegen::alignment_needs(lowered)},
      kernel_(image_, std::move(sources), target, codegen::compile) {}

GpuRun GpuKernel::run(const Inputs& inputs) const {
  runtime::cuda::StreamQueue queue;
  GpuRun run{inputs.memory};
  const int64_t bytes = std::ssize(run.memory);
  const runtime::Queue::Memory memory = queue.allocate(bytes);
  queue.write(memory.get(), run.memory.data(), bytes);

  std::vector<runtime::Argument> arguments = inputs.arguments;
  const runtime::Launch launch = inputs.launch_in(static_cast<std::byte*>(memory.get()));
  for (size_t i = 0; i < arguments.size(); i++) {
    if (!kernel_.parameters()[i].is_array()) continue;
    arguments[i] = {.kind = runtime::Argument::Kind::Buffer,
                    .data = launch.arguments[i].data,
                    .bytes = launch.arguments[i].bytes,
                    .memory = queue.memory()};
  }
  runtime::Binding binding = kernel_.launcher().bind(arguments, queue);
  queue.submit(kernel_, binding);
  run.grid = binding.launch.grid;
  queue.read(run.memory.data(), memory.get(), bytes);
  try {
    kernel_.throw_failed_check();
  } catch (const runtime::LaunchFault&) {
    run.failed_a_check = true;
  }
  return run;
}

}  // namespace safecuda::soundness
