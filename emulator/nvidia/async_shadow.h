// Remembers which asynchronous operations have touched each cell of a block's shared memory. One may touch it
// at any time from its issue, so another access must follow a wait that covers it.
#pragma once

#include "emulator/races/order.h"
#include "ir/op.h"
#include "target/hardware.h"

namespace safecuda::emulator::nvidia {

struct AsyncStamp {
  Time time = 0;    // Of its issue.
  Agent agent = 0;  // The stream that it finishes in.
  const ir::Op* op = nullptr;
  int streams = 1;  // From `agent` on: each warp finishes its share of a wgmma alone.

  bool is_covered_by(const Times& times) const {
    for (int i = 0; i < streams; i++) {
      if (!times.covers(agent + i, time)) return false;
    }
    return true;
  }
};

class AsyncShadow {
 public:
  AsyncShadow(int64_t bytes, int cell_shift)
      : cell_shift_(cell_shift), cells_((bytes >> cell_shift) + 1), barriers_(bytes / kMbarrierBytes + 1) {}

  // An operation since that time which conflicts with this access, and for which `passes` is false.
  template <typename Test>
  const AsyncStamp* find(int64_t address, int bytes, bool writes, Time since, Test passes) const {
    for (int64_t i = address >> cell_shift_; i << cell_shift_ < address + bytes; i++) {
      const Cell& cell = cells_[i];
      if (cell.write.time >= since && !passes(cell.write)) return &cell.write;
      if (!writes) continue;
      for (const AsyncStamp& read : cell.reads) {
        if (read.time >= since && !passes(read)) return &read;
      }
    }
    return nullptr;
  }

  void record(int64_t address, int bytes, bool writes, const AsyncStamp& stamp) {
    for (int64_t i = address >> cell_shift_; i << cell_shift_ < address + bytes; i++) {
      Cell& cell = cells_[i];
      std::erase_if(cell.reads, [&](const AsyncStamp& read) { return writes || read.agent == stamp.agent; });
      (writes ? cell.write : cell.reads.emplace_back()) = stamp;
    }
  }

  void set_barrier(int64_t address, bool is_live) { barriers_[address / kMbarrierBytes] = is_live ? 1 : 0; }
  bool holds_barrier(int64_t address, int bytes) const {
    for (int64_t i = address / kMbarrierBytes; i * kMbarrierBytes < address + bytes; i++) {
      if (barriers_[i] != 0) return true;
    }
    return false;
  }

 private:
  struct Cell {
    AsyncStamp write;
    std::vector<AsyncStamp> reads;  // The last of each stream since the write.
  };

  int cell_shift_;
  std::vector<Cell> cells_;
  std::vector<uint8_t> barriers_;
};

}  // namespace safecuda::emulator::nvidia
