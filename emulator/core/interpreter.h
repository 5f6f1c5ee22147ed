// Runs one thread until it finishes, waits, or gives way.
#pragma once

#include "emulator/core/collectives.h"
#include "emulator/core/facts.h"
#include "emulator/core/memory.h"
#include "emulator/core/rings.h"
#include "emulator/core/tiles.h"
#include "emulator/emulator.h"
#include "emulator/nvidia/machine.h"

namespace safecuda::emulator {

enum class Pause : uint8_t { Finished, Waits, GivesWay };

// An atomic in a loop that left its element as it was, as one that a thread spins on does.
struct Poll {
  const ir::Op* op = nullptr;
  int64_t block = 0;
  int thread = 0;
};

class Interpreter {
 public:
  Interpreter(const ir::Function& kernel, const Program& program, const Launch& launch,
              const Settings& settings, Memory& memory, Collectives& collectives, Machine& machine,
              FaultLog& faults);

  // Throws StepLimitReached.
  void start(Thread& thread, uint32_t position);
  Pause resume(Block& block, Thread& thread);
  void end_block(const Block& block);

  // The latest poll since the last call.
  std::optional<Poll> take_poll() { return std::exchange(poll_, std::nullopt); }

 private:
  void count_step();
  ir::Bits access(Block& block, Thread& thread, const Instruction& instruction);
  void run_to_stop(Block& block, Thread& thread);
  void join_group(Block& block, const Thread& thread, const Instruction& instruction);
  bool step_counter(const Block& block, Thread& thread, const Instruction& instruction);
  void trace(const Block& block, const Thread& thread, const Instruction& instruction) const;
  void print(const Thread& thread, const Instruction& instruction) const;

  const ir::Function& kernel_;
  const Program& program_;
  const Launch& launch_;
  const Settings& settings_;
  Memory& memory_;
  Collectives& collectives_;
  Machine& machine_;
  FaultLog& faults_;
  Facts facts_;
  Tiles tiles_;
  Rings rings_;
  int64_t steps_ = 0;
  int64_t finished_blocks_ = 0;
  std::optional<Poll> poll_;
};

}  // namespace safecuda::emulator
