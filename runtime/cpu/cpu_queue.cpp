#include "runtime/cpu/cpu_queue.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstring>

#include "base/interruption.h"
#include "runtime/launch/kernel.h"
#include "runtime/launch/launch_fault.h"

namespace safecuda::runtime {
namespace {

constexpr std::align_val_t kAlignment{256};

// Enough for a first block, a last one and one between.
constexpr int64_t kFewBlocks = 3;

int64_t few_blocks(const Launcher& launcher) {
  int64_t wanted = kFewBlocks;
  while (launcher.choose_blocks(wanted) < kFewBlocks) wanted++;
  return launcher.choose_blocks(wanted);
}

}  // namespace

std::optional<std::string> CpuQueue::why_unreachable(const void* /*data*/, int64_t /*bytes*/,
                                                     int memory) const {
  if (memory == kHostMemory || memory == kUnknownMemory) return std::nullopt;
  if (memory == kManagedMemory) return "is in CUDA's managed memory, but the launch is on the CPU device";
  return fmt::format("is on GPU {}, but the launch is on the CPU device", memory);
}

Queue::Memory CpuQueue::allocate(int64_t bytes) {
  if (bytes == 0) return {nullptr, {this}};
  void* memory = ::operator new(bytes, kAlignment, std::nothrow);
  if (memory == nullptr) throw LaunchError(fmt::format("out of memory: cannot allocate {} bytes", bytes));
  return {memory, {this}};
}

void CpuQueue::release(void* memory) noexcept {
  written_.erase(reinterpret_cast<uintptr_t>(memory));
  ::operator delete(memory, kAlignment);
}

void CpuQueue::zero(void* to, int64_t bytes) {
  if (bytes != 0) std::memset(to, 0, bytes);
  mark_written(to, bytes);
}

void CpuQueue::copy(void* to, const void* from, int64_t bytes) {
  if (bytes != 0) std::memcpy(to, from, bytes);
  mark_written(to, bytes);
}

void CpuQueue::watch_unwritten(void* memory, int64_t bytes) {
  if (bytes == 0) return;
  zero(memory, bytes);
  written_[reinterpret_cast<uintptr_t>(memory)].resize(bytes);
}

uint8_t* CpuQueue::written_flags(const void* address) {
  const auto at = reinterpret_cast<uintptr_t>(address);
  const auto found = written_.lower_bound(at);
  if (found == written_.end() || at - found->first >= found->second.size()) return nullptr;
  return &found->second[at - found->first];
}

void CpuQueue::mark_written(const void* address, int64_t bytes) {
  if (uint8_t* flags = written_flags(address)) std::fill_n(flags, bytes, 1);
}

void CpuQueue::warn_if_unwritten(const void* element, const Diagnostic& warning, const Sources& sources) {
  if (const uint8_t* flags = written_flags(element); flags != nullptr && *flags == 0)
    warn_once(warning, sources);
}

void CpuQueue::warn_once(const Diagnostic& warning, const Sources& sources) {
  if (!warned_.insert(warning.span).second) return;
  if (settings_.warn) return settings_.warn(warning, sources);
  std::fputs(render_without_code(warning, sources).c_str(), stderr);
}

emulator::Settings CpuQueue::settings_for(const ir::Function& function, const ir::Launch& launch,
                                          const Sources& sources) {
  const int64_t blocks = launch.grid[0] * launch.grid[1] * launch.grid[2];
  emulator::Settings settings{.traced = settings_.traced, .finish = settings_.finish};
  settings.print = [this](std::string_view text) { print(text); };
  settings.written_flags = [this](const void* address) { return written_flags(address); };
  settings.progress = [this, &function, blocks](int64_t finished) {
    poll_interruption();
    if (settings_.progress) settings_.progress(function.name, finished, blocks);
  };
  if (!settings_.traced) return settings;
  const auto& [block, thread] = *settings_.traced;
  const bool exists = block < blocks && thread.value_or(0) < function.plan.threads;
  settings_.trace(
      fmt::format("`{}` runs as {} x {} threads{}\n", function.name, blocks, function.plan.threads,
                  exists ? fmt::format("; this is block {}", block) : ", so it has none to trace"));
  settings.trace = [this, &sources](Span span, int who, std::string_view step) {
    const std::string place =
        span.file ? fmt::format("{}:{}: ", sources[span.file].name, sources.position(span).line) : "";
    settings_.trace(fmt::format("{}thread {}: {}\n", place, who, step));
  };
  return settings;
}

void CpuQueue::submit(const Kernel& kernel, Binding& binding) {
  const ir::Function& function =
      settings_.lowered ? kernel.image().lowered_as(kernel.variant_for(binding)) : kernel.image().checked;
  if (function.plan.grid.empty()) binding.launch.grid[0] = few_blocks(kernel.launcher());
  const std::vector<emulator::Fault> faults =
      emulator::run(function, binding.launch, settings_for(function, binding.launch, *kernel.sources()));
  std::fflush(stdout);

  std::vector<LaunchFault::Part> errors;
  for (const emulator::Fault& fault : faults) {
    Diagnostic diagnostic = describe(fault, function.name);
    if (diagnostic.severity == Severity::Warning) {
      warn_once(diagnostic, *kernel.sources());
    } else {
      const bool is_check = fault.kind == emulator::FaultKind::FailedCheck;
      errors.push_back({is_check ? LaunchFault::Cause::FailedCheck : LaunchFault::Cause::Fault,
                        std::move(diagnostic), kernel.sources()});
    }
  }
  if (!errors.empty()) throw LaunchFault(std::move(errors));
}

double CpuQueue::seconds_of(const std::function<void()>& submit_work) {
  const auto start = std::chrono::steady_clock::now();
  submit_work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Diagnostic describe(const emulator::Fault& fault, std::string_view kernel) {
  using enum emulator::FaultKind;
  return {.span = fault.span,
          .message = std::string(fault.kind == FailedCheck ? kFailedCheckPrefix : "") + fault.message,
          .notes = fault.notes,
          .remarks = {place_in_grid(fault.block, fault.thread, kernel)},
          .severity = fault.kind == UnwrittenRead ? Severity::Warning : Severity::Error};
}

}  // namespace safecuda::runtime
