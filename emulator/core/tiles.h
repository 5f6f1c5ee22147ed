// Performs a tile operation once for its whole group, when the last of the group's threads has reached it.
#pragma once

#include "emulator/core/memory.h"

namespace safecuda::emulator {

// Runs a thread from its position to a Stop.
using RunToStop = std::function<void(Block&, Thread&)>;

class Tiles {
 public:
  Tiles(const ir::Function& kernel, const Program& program, Memory& memory, FaultLog& faults, RunToStop run)
      : kernel_(kernel), program_(program), memory_(memory), faults_(faults), run_(std::move(run)) {}

  void perform(Block& block, Members members, const Instruction& instruction) const;

 private:
  class Operation;

  const ir::Function& kernel_;
  const Program& program_;
  Memory& memory_;
  FaultLog& faults_;
  RunToStop run_;
};

}  // namespace safecuda::emulator
