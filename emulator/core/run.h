// The state of one launch, which the parts of the CPU device share.
#pragma once

#include "base/lists.h"
#include "emulator/common/settings.h"
#include "emulator/core/collectives.h"
#include "emulator/core/fault_log.h"
#include "emulator/core/machine.h"
#include "emulator/core/memory.h"
#include "ir/launch/launch.h"

namespace safecuda::emulator {

struct Run {
  const ir::Function& kernel;
  const Bytecode& bytecode;
  const ir::Launch& launch;
  const Settings& settings;
  Machine* machine = nullptr;

  const ir::Plan& plan = kernel.plan;
  const int64_t block_count = launch.grid[0] * launch.grid[1] * launch.grid[2];
  FaultLog faults{};
  std::vector<std::unique_ptr<Block>> resident{};
  Order order{plan.threads, plan.cluster_size, bytecode.sync.has_signals};
  Memory memory{*this};
  Collectives collectives{*this};
  std::unordered_map<uint64_t, ir::Bits> uniform_values{};  // Of levels wider than a block.

  ir::Scalar scalar(const Thread& thread, ir::OpId value) const {
    return {kernel[value].type, thread.registers[bytecode.of(value)]};
  }
};

// Runs its blocks to their end, and gives the faults.
std::vector<Fault> schedule(Run& run);

}  // namespace safecuda::emulator
