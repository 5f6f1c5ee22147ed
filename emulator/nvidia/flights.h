// Copies between their issue and the wait that covers them.
#pragma once

#include <deque>

#include "emulator/nvidia/chip.h"

namespace safecuda::emulator::nvidia {

struct Flight {
  // At most a chunk: `bytes` from the source, and then zeros up to `size`.
  struct Piece {
    const std::byte* from;
    std::byte* to;
    int bytes;
    int size;
  };
  // Of global memory.
  struct Stretch {
    int64_t address;
    int bytes;
  };

  const ir::Op* op = nullptr;
  int thread = 0;
  uint32_t global_site = 0;
  Time issued = 0;
  std::vector<Piece> pieces{};
  std::vector<Stretch> stretches{};
  std::vector<std::byte> held{};  // What a store has read, and not yet written.
};

// Flights that one wait or another covers in the order of their issue.
class Flights {
 public:
  // Records the accesses to global memory, and moves the bytes if copies finish early.
  void issue(Chip& chip, const Step& step, Flight flight);
  // Those issued before that time let go of their sources,
  void finish_reading(Time time);
  // or finish. Unless an mbarrier tells of that, their threads then count as touching global memory again.
  void finish(Chip& chip, const Block& block, Time time, bool through_barrier = false);

  const Flight* newest() const { return flights_.empty() ? nullptr : &flights_.back(); }

 private:
  std::deque<Flight> flights_;
};

// The groups that commits have closed.
class CommitGroups {
 public:
  void commit(Time time) {
    if (ends_.size() == kMaxPending) ends_.pop_front();
    ends_.push_back(time);
  }
  // The time before which all has finished once at most that many are pending.
  Time finished(int pending) const {
    return std::ssize(ends_) > pending ? ends_[ends_.size() - 1 - pending] : 0;
  }

 private:
  static constexpr size_t kMaxPending = 64;

  std::deque<Time> ends_;
};

}  // namespace safecuda::emulator::nvidia
