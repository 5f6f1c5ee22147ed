// Tests, on a run's values, the program's checks and all that the checker proved or recorded.
#pragma once

#include "emulator/core/fault_log.h"

namespace safecuda::emulator {

class Facts {
 public:
  Facts(const ir::Function& kernel, const Program& program, FaultLog& faults)
      : kernel_(kernel), program_(program), faults_(faults) {}

  // Each takes an instruction of the opcode that it names.
  void report_failed_check(const Block& block, const Thread& thread, const Instruction& instruction);
  void test_exact(const Block& block, const Thread& thread, const Instruction& instruction);
  void test_range(const Block& block, const Thread& thread, const Instruction& instruction);
  void test_uniform(Block& block, const Thread& thread, const Instruction& instruction);
  void test_relayed(Block& block, const Thread& thread, const Instruction& instruction);

 private:
  const ir::Function& kernel_;
  const Program& program_;
  FaultLog& faults_;
  std::unordered_map<uint64_t, ir::Bits> uniform_values_;  // Of levels wider than a block.
};

}  // namespace safecuda::emulator
