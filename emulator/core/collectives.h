// Makes threads meet at barriers, shuffles and votes, and reports groups that reach a collective in part.
#pragma once

#include <functional>

#include "emulator/common/fault.h"
#include "emulator/core/block.h"

namespace safecuda::emulator {

// Something that threads wait for. It must stay in place while they do.
struct Condition {
  struct Sleeper {
    Block* block;
    Members threads;
    const ir::Op* op;
    std::function<std::string()> awaited;
  };

  std::vector<Sleeper> sleepers{};
  bool is_retried = true;  // Once woken they run their instruction again, and not the next.
};

class Collectives {
 public:
  explicit Collectives(Run& run) : run_(run) {}

  // The thread waits at a barrier or an Exchange. The last to come makes them all ready.
  void arrive(Block& block, const Thread& thread, const Instruction& instruction);

  // The thread waits for the others of `threads`, which orders nothing. True for the last, who must wake
  // them.
  static bool meet(Block& block, const Thread& thread, const Instruction& instruction, Members threads);
  static void wake(Block& block, Members threads);

  // These threads, which have paused, go on once the condition is notified, from any block. If it never is,
  // the fault says that they wait for `awaited()`.
  void sleep(Block& block, Members threads, const Instruction& instruction, Condition& condition,
             std::function<std::string()> awaited);
  void notify(Condition& condition);

  // An invoke makes nobody wait, so its threads are only counted.
  void count_invoke(const Thread& thread, const Instruction& instruction);

  // For when no thread can go on, and for when all have finished.
  void report_stuck();
  void report_partial_invoke();

 private:
  Members threads_of(const Thread& thread, const Instruction& instruction) const;
  Members blocks_of(const Thread& thread, const Instruction& barrier) const;
  void arrive_as_block(Block& block, const Thread& thread, const Instruction& barrier);
  std::string name_of(const Instruction& instruction) const;
  Fault partly_reached(const Rendezvous& meeting, std::string_view units) const;
  bool sleepers_explain_all() const;
  void report_sleepers();
  void report_threads_apart(const Block& block, const Rendezvous& meeting);

  Run& run_;
  std::vector<const Condition*> conditions_;  // Those with sleepers.
  std::vector<Rendezvous> block_meetings_;
  std::unordered_map<uint64_t, Rendezvous> invokes_;  // Their members are numbered across the grid.
};

}  // namespace safecuda::emulator
