// Runs a checked kernel on a GPU, on inputs made for the CPU device.
#pragma once

#include "runtime/launch/kernel.h"
#include "tests/soundness/inputs.h"

namespace safecuda::soundness {

struct GpuRun {
  std::vector<std::byte> memory;
  bool failed_a_check = false;
};

class GpuRunner {
 public:
  // `assembler` is the path of ptxas. If it is empty, the driver assembles the PTX.
  GpuRunner(const ir::Function& checked, const ir::Function& lowered, std::shared_ptr<const Sources> sources,
            const Target& target, const std::string& assembler);

  // `may_run` is given the grid that the GPU chooses, and nothing starts unless it agrees. `on_hang` is
  // called, from another thread, if the launch takes 20 s. The kernel's scalar parameters must not be
  // structs.
  std::optional<GpuRun> run(const Inputs& inputs, const std::function<bool(std::array<int64_t, 3>)>& may_run,
                            const std::function<void()>& on_hang) const;

 private:
  runtime::EntryImage image_;
  runtime::Kernel kernel_;
};

}  // namespace safecuda::soundness
