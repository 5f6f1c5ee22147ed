#include "tests/soundness/gpu.h"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bit>
#include <condition_variable>
#include <thread>

#include "base/io/files.h"
#include "codegen/codegen.h"
#include "runtime/cuda/stream_queue.h"
#include "runtime/devices.h"
#include "runtime/launch/launch_fault.h"

namespace safecuda::soundness {
namespace {

// CU_STREAM_PER_THREAD. The jobs share one context, and on these none waits for another's kernels.
constexpr uintptr_t kOwnStream = 2;

constexpr std::chrono::seconds kPatience{20};

// Calls `on_hang` unless the result is dropped in time.
std::jthread watchdog(const std::function<void()>& on_hang) {
  return std::jthread([&on_hang](const std::stop_token& dropped) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    // The wait's own result may be false for a stop that comes just as it starts.
    std::condition_variable_any().wait_for(lock, dropped, kPatience, [] { return false; });
    if (!dropped.stop_requested()) on_hang();
  });
}

// The driver takes machine code wherever it takes PTX.
std::string assembled(const std::string& ptx, const Target& target, std::string assembler) {
  const std::filesystem::path stem =
      std::filesystem::temp_directory_path() / fmt::format("soundness_{}", gettid());
  std::string source = stem.string() + ".ptx";
  std::string arch = fmt::format("--gpu-name={}", target.processor);
  const std::string cubin = stem.string() + ".cubin";
  std::string output = "--output-file=" + cubin;
  write_file(source, ptx);
  const std::array<char*, 5> words = {assembler.data(), arch.data(), output.data(), source.data(), nullptr};
  pid_t child = 0;
  int status = 0;
  if (posix_spawn(&child, words[0], nullptr, nullptr, words.data(), environ) != 0 ||
      waitpid(child, &status, 0) != child || status != 0)
    throw std::runtime_error(fmt::format("`{}` did not assemble the kernel", assembler));
  std::string code = read_file(cubin);
  std::filesystem::remove(source);
  std::filesystem::remove(cubin);
  return code;
}

runtime::CompileVariant compiler_with(const std::string& assembler) {
  return [assembler](const ir::Function& lowered, const Sources& sources, const Target& target,
                     ir::Variant variant) {
    ir::CompiledKernel code = codegen::compile(lowered, sources, target, variant);
    if (!assembler.empty()) code.ptx = assembled(code.ptx, target, assembler);
    return code;
  };
}

}  // namespace

GpuRunner::GpuRunner(const ir::Function& checked, const ir::Function& lowered,
                     std::shared_ptr<const Sources> sources, const Target& target,
                     const std::string& assembler)
    : image_{checked, lowered, codegen::alignment_needs(lowered)},
      kernel_(image_, std::move(sources), target, compiler_with(assembler), runtime::gpu_backend()) {}

std::optional<GpuRun> GpuRunner::run(const Inputs& inputs,
                                     const std::function<bool(std::array<int64_t, 3>)>& may_run,
                                     const std::function<void()>& on_hang) const {
  runtime::cuda::StreamQueue queue(std::bit_cast<void*>(kOwnStream));
  GpuRun run{inputs.memory};
  const int64_t bytes = std::ssize(run.memory);
  const runtime::Queue::Memory memory = queue.allocate(bytes);
  queue.write(memory.get(), run.memory.data(), bytes);

  runtime::Binding binding = kernel_.launcher().bind(
      inputs.arguments_in(static_cast<std::byte*>(memory.get()), queue.memory()), queue);
  queue.size_grid(kernel_, binding);
  if (!may_run(binding.launch.grid)) return std::nullopt;
  const std::jthread watching = watchdog(on_hang);
  const std::vector<ir::FactArguments> all_hold(
      kernel_.function().plan.facts.size());  // The inputs see to that.
  binding.facts = all_hold;
  queue.submit(kernel_, binding);
  queue.read(run.memory.data(), memory.get(), bytes);
  try {
    kernel_.throw_failed_check();
  } catch (const runtime::LaunchFault&) {
    run.failed_a_check = true;
  }
  return run;
}

}  // namespace safecuda::soundness
