// The CPU device as a queue. Its work is done as it is submitted.
#pragma once

#include <map>
#include <set>
#include <string_view>

#include "emulator/emulator.h"
#include "runtime/launch/argument.h"
#include "runtime/launch/queue.h"

namespace safecuda::runtime {

struct CpuSettings {
  bool lowered = false;  // Run the ir that the GPU's code is made from, not the ir that the checker saw.
  emulator::Finish finish = emulator::Finish::Late;
  // Where these are empty, `printf` goes to standard output and warnings to standard error.
  std::function<void(std::string_view)> print{};
  std::function<void(const Diagnostic&, const Sources&)> warn{};
  std::optional<emulator::Traced> traced{};
  std::function<void(std::string_view)> trace{};  // Takes a line for each step of those threads.
  std::function<void(std::string_view kernel, int64_t finished_blocks, int64_t blocks)> progress{};
};

class CpuQueue final : public Queue {
 public:
  explicit CpuQueue(CpuSettings settings = {}) : settings_(std::move(settings)) {}

  int memory() const override { return kHostMemory; }
  std::optional<std::string> why_unreachable(const void* data, int64_t bytes, int memory) const override;
  Memory allocate(int64_t bytes) override;
  void zero(void* to, int64_t bytes) override;
  void copy(void* to, const void* from, int64_t bytes) override;
  void write(void* to, const void* host, int64_t bytes) override { copy(to, host, bytes); }
  void read(void* host, const void* from, int64_t bytes) override { copy(host, from, bytes); }
  void watch_unwritten(void* memory, int64_t bytes) override;
  void warn_if_unwritten(const void* element, const Diagnostic& warning, const Sources& sources) override;
  void print(std::string_view text) override { settings_.print ? settings_.print(text) : Queue::print(text); }
  void submit(const Kernel& kernel, Binding& binding) override;
  void wait() override {}
  double seconds_of(const std::function<void()>& submit_work) override;

 private:
  void release(void* memory) noexcept override;

  // A flag for the byte at this address, followed by those of the next bytes. Null if it is not watched.
  uint8_t* written_flags(const void* address);
  emulator::Settings settings_for(const ir::Function& function, const ir::Launch& launch,
                                  const Sources& sources);
  void mark_written(const void* address, int64_t bytes);
  void warn_once(const Diagnostic& warning, const Sources& sources);

  CpuSettings settings_;
  std::map<uintptr_t, std::vector<uint8_t>, std::greater<>> written_;  // By a watched allocation's start.
  std::set<Span> warned_;
};

// A read of memory that nothing wrote is a warning, and every other fault an error.
Diagnostic describe(const emulator::Fault& fault, std::string_view kernel);

}  // namespace safecuda::runtime
