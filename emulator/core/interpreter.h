// Runs one thread until it finishes, waits, or gives way.
#pragma once

#include "emulator/core/latches.h"
#include "emulator/core/rings.h"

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
  explicit Interpreter(Run& run) : run_(run), rings_(run), latches_(run) {}

  // Throws StepLimitReached.
  void start(Thread& thread, uint32_t position);
  Pause resume(Block& block, Thread& thread);
  void end_block(Block& block);

  // The latest poll since the last call.
  std::optional<Poll> take_poll() { return std::exchange(poll_, std::nullopt); }

 private:
  void count_step();
  ir::Bits access(Block& block, Thread& thread, const Instruction& instruction);
  void join_group(Block& block, const Thread& thread, const Instruction& instruction);
  bool step_counter(Thread& thread, const Instruction& instruction);
  void print(const Thread& thread, const Instruction& instruction) const;

  Run& run_;
  Rings rings_;
  Latches latches_;
  int64_t steps_ = 0;
  int64_t finished_blocks_ = 0;
  std::optional<Poll> poll_;
};

}  // namespace safecuda::emulator
