// Finds the races of asynchronous instructions: a missing wait, barrier or proxy fence. One may touch
// memory at any time from its issue, so another access must follow a wait that covers it.
#pragma once

#include <deque>
#include <map>

#include "emulator/core/run.h"
#include "target/hardware.h"

namespace safecuda::emulator::nvidia {

struct AsyncStamp {
  Time time = 0;    // Of its issue.
  Agent agent = 0;  // The stream that it finishes in.
  const ir::Op* op = nullptr;
  int streams = 1;  // From `agent` on: each warp finishes its share of a wgmma alone.
};

// An asynchronous operation's access to shared memory, as it is issued.
struct AsyncAccess {
  AsyncStamp stamp;
  uint32_t site;
  const Clock& clock;  // What its issuers know.
  const Thread& thread;
};

class AsyncMemory {
 public:
  AsyncMemory(Run& run, int cell_shift) : run_(run), cell_shift_(cell_shift) {}

  void set_barrier(const Block& block, int64_t address, bool is_live) {
    shadow_of(block).barriers[address / kMbarrierBytes] = is_live ? 1 : 0;
  }
  void record(const AsyncAccess& access, Block& target, int64_t address, int bytes);
  // Reports an earlier asynchronous access to those bytes of `target` that the clock does not cover.
  void test_finished(const Site& site, int64_t address, int bytes, const Clock& clock, const Block& target,
                     const Thread& thread);

  // These take a site in global memory. They report what has touched the bytes of a copy since its issue,
  void test_untouched(const Site& site, int64_t address, int bytes, Time issued, const Thread& thread);
  // and an ordinary write to them that its thread has not fenced by the time that TMA comes.
  void test_global_proxy(const Site& site, int64_t address, int bytes, const Block& block,
                         const Thread& thread);
  void pass_global_fence(const Thread& thread) {
    global_fences_[{thread.block(), thread.id}] = run_.order.tick();
  }

 private:
  struct Cell {
    AsyncStamp write;
    std::vector<AsyncStamp> reads;  // The last of each stream since the write.
  };
  // What has touched one block's shared memory, and where its mbarriers are.
  struct AsyncShadow {
    std::vector<Cell> cells;
    std::vector<uint8_t> barriers;
  };

  AsyncShadow& shadow_of(const Block& block);
  void test_ordinary_accesses(const AsyncAccess& access, Block& target, int64_t address, int bytes);
  // `who` follows the name of the earlier operation.
  void report(const Site& site, const std::string& place, const ir::Op& earlier, std::string_view who,
              std::string_view missing, const Thread& thread);

  Run& run_;
  int cell_shift_;
  std::deque<AsyncShadow> shadows_;                        // By seat.
  std::map<std::pair<int64_t, int>, Time> global_fences_;  // The latest, by block and thread.
};

}  // namespace safecuda::emulator::nvidia
