// A queue that runs nothing, and reports on each kernel that it is given.
//
// Its memory is imaginary, so an array of any size costs nothing. Only what the host writes is kept, and what
// nothing has written reads as random in a kernel and as zero on the host.
#pragma once

#include <map>

#include "report/report.h"
#include "runtime/launch/entry.h"

namespace safecuda::report {

enum class Detail : uint8_t {
  Bound,    // No machine code, structure or timeline.
  Figures,  // No timeline.
  Pictures,
};

// Where an allocation starts. It is never dereferenced.
void* imaginary_address(size_t allocation);

class Recorder final : public runtime::Queue {
 public:
  Recorder(const Gpu& gpu, Detail detail);

  // `launch` must launch the entry point on this queue.
  EntryReport record(const runtime::Entry& entry, const std::function<void()>& launch);

  int memory() const override { return runtime::kHostMemory; }
  std::optional<std::string> why_unreachable(const void*, int64_t, int) const override { return {}; }
  bool has_real_memory() const override { return false; }
  Memory allocate(int64_t bytes) override;
  void zero(void* to, int64_t bytes) override;
  void copy(void* to, const void* from, int64_t bytes) override;
  void write(void* to, const void* host, int64_t bytes) override;
  void read(void* host, const void* from, int64_t bytes) override;
  void print(std::string_view) override {}
  void submit(const runtime::Kernel& kernel, runtime::Binding& binding) override;
  void wait() override {}
  double seconds_of(const std::function<void()>&) override { return 0; }

 private:
  struct Allocation {
    std::map<int64_t, std::string, std::greater<>> written{};  // By offset.
    bool is_zeroed = false;
  };

  void release(void*) noexcept override {}
  std::optional<ir::Bits> element_at(ir::Bits address, int bytes) const;
  KernelReport report_on(const runtime::Kernel& kernel, runtime::Binding& binding);

  const Gpu& gpu_;
  Detail detail_;
  bool assembles_;
  std::vector<Allocation> allocations_;
  std::map<const ir::CompiledKernel*, driver::RegisterUse> registers_;
  std::vector<KernelReport> kernels_;
  int launches_ = 0;
  int guesses_ = 0;  // Reads by the host of what is not known.
};

}  // namespace safecuda::report
