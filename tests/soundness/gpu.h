// Runs a checked kernel on a GPU, on inputs made for the CPU device.
#pragma once

#include "runtime/launch/kernel.h"
#include "tests/soundness/inputs.h"

namespace safecuda::soundness {

struct GpuRun {
  std::vector<std::byte> memory;
  std::array<int64_t, 3> grid{};
  bool failed_a_check = false;
};

class GpuKernel {
 public:
  // `assembler` is the path of ptxas. If it is empty, the driver assembles the PTX.
  GpuKernel(const ir::Function& checked, const ir::Function& lowered, std::shared_ptr<const Sources> sources,
            const Target& target, const std::string& assembler);

  // The kernel's scalar parameters must not be structs.
  GpuRun run(const Inputs& inputs) const;

 private:
  runtime::EntryImage image_;
  runtime::Kernel kernel_;
};

}  // namespace safecuda::soundness
