// Makes threads meet at barriers, shuffles and votes, and reports groups that reach a collective in part.
#pragma once

#include "runtime/emulator/fault_log.h"

namespace safecuda::runtime::emulator {

using Blocks = std::vector<std::unique_ptr<Block>>;

class Collectives {
 public:
  Collectives(const ir::Plan& plan, const Program& program, int64_t block_count, const Blocks& resident,
              Order& order, FaultLog& faults)
      : plan_(plan),
        program_(program),
        block_count_(block_count),
        resident_(resident),
        order_(order),
        faults_(faults) {}

  // The thread waits at a Barrier or an Exchange. The last to come makes them all ready.
  void arrive(Block& block, const Thread& thread, const Instruction& instruction);

  // An invoke makes nobody wait, so its threads are only counted.
  void count_invoke(const Block& block, const Thread& thread, const Instruction& instruction);

  // For when no thread can go on, and for when all have finished.
  void report_stuck();
  void report_partial_invoke();

 private:
  Members threads_of(const Thread& thread, const Instruction& instruction) const;
  Members blocks_of(const Block& block, const Thread& thread, const Instruction& barrier) const;
  void arrive_as_block(Block& block, const Thread& thread, const Instruction& barrier);
  void report_threads_apart(const Block& block, const Meeting& meeting);

  const ir::Plan& plan_;
  const Program& program_;
  int64_t block_count_;
  const Blocks& resident_;
  Order& order_;
  FaultLog& faults_;
  std::vector<Meeting> block_meetings_;
  std::unordered_map<uint64_t, Meeting> invokes_;  // Their members are numbered across the grid.
};

}  // namespace safecuda::runtime::emulator
