// All that the core knows of a vendor's hardware, whose model runs the Machine operations of lowered code.
#pragma once

#include "emulator/core/block.h"

namespace safecuda::emulator {

class Machine {
 public:
  virtual ~Machine() = default;

  // The thread's position is past the instruction. False if it waits, and something else will make it ready.
  virtual bool execute(Block& block, Thread& thread, const Instruction& instruction) = 0;
  virtual void settle(Thread& thread, const Instruction& instruction) = 0;
  // In a kernel with signals: tests an ordinary access to shared memory against what is in flight.
  virtual void test_access(const Site& site, int64_t address, int bytes, const Block& block,
                           const Thread& thread) = 0;
  // For when its last thread has finished.
  virtual void exit(Block& block) = 0;
};

}  // namespace safecuda::emulator
