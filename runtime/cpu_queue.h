// The CPU device as a queue. Its work is done as it is submitted.
#pragma once

#include <string_view>

#include "base/diagnostic.h"
#include "runtime/queue.h"

namespace safecuda::runtime {

struct CpuSettings {
  bool lowered = false;  // Run the ir that the GPU's code is made from, not the ir that the checker saw.
  // Where these are empty, `printf` goes to standard output and warnings to standard error.
  std::function<void(std::string_view)> print{};
  std::function<void(const Diagnostic&, const Sources&)> warn{};
};

class CpuQueue final : public Queue {
 public:
  explicit CpuQueue(CpuSettings settings = {});

  int memory() const override;
  std::optional<std::string> why_unreachable(const void* data, int64_t bytes, int memory) const override;
  Memory allocate(int64_t bytes) override;
  void zero(void* to, int64_t bytes) override;
  void copy(void* to, const void* from, int64_t bytes) override;
  void write(void* to, const void* host, int64_t bytes) override { copy(to, host, bytes); }
  void read(void* host, const void* from, int64_t bytes) override { copy(host, from, bytes); }
  void submit(const Kernel& kernel, Binding& binding) override;
  void wait() override {}
  double seconds_of(const std::function<void()>& submit_work) override;

 private:
  void release(void* memory) noexcept override;

  CpuSettings settings_;
};

}  // namespace safecuda::runtime
