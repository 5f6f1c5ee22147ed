// A private copy of an array that nothing writes, so that a test of its elements serves every later launch.
#pragma once

#include <map>
#include <mutex>

#include "runtime/launch/backend.h"
#include "runtime/launch/fact.h"

namespace safecuda::runtime {

// Any number of threads may use one. A copy that a graph has captured is made again at each replay, so only
// launches in that capture remember anything of it.
class Frozen {
 public:
  // The memory that it needs: for the elements, and for their verdicts.
  static int64_t bytes_for(int64_t array_bytes);

  // Queues the copy. Whoever takes `memory` back must order its next use after the work of the `home` lane.
  Frozen(void* memory, const void* source, int64_t array_bytes, Queue& queue, Lane home = {});

  void* data() const { return data_; }
  bool holds(const Elements& elements) const { return elements.overlap(data_, bytes_); }

  // These go around every launch that is given the array.
  void before_use(GpuQueue& queue);
  void after_use(GpuQueue& queue);
  // Waits for the launches of other lanes. False if the memory can never be taken back, as a graph reads it.
  bool wait_until_unused();

  // Whether the host has learnt that the fact holds.
  bool knows(const BoundFact& fact);
  void learn(const BoundFact& fact);

  // The verdict of an earlier test, which the queue is made to follow. It is null for a fact that holds.
  std::optional<const ir::Verdict*> recall(const BoundFact& fact, GpuQueue& queue);
  bool can_remember(const GpuQueue& queue);
  // Room for new verdicts. Null if it could not remember them.
  ir::Verdict* reserve(size_t count, const GpuQueue& queue);
  // The queue's work so far has left the verdict there.
  void remember(const BoundFact& fact, const ir::Verdict* verdict, GpuQueue& queue);

 private:
  // A point in a lane's work.
  struct Moment {
    Lane lane;
    std::unique_ptr<Event> event;

    // Orders the queue's next work after it. Says whether it has passed, once and for all.
    bool precede(GpuQueue& queue) const;
  };

  struct Test {
    BoundFact fact;
    const ir::Verdict* verdict = nullptr;  // Null once the fact is known to hold.
    std::optional<Moment> end{};           // Nothing once it has passed.
  };

  bool has_proof_of(const BoundFact& fact) const;
  bool has_room(size_t count, const GpuQueue& queue) const;

  void* data_;
  int64_t bytes_;
  Lane home_;
  uint64_t capture_ = 0;  // The one that holds the copy.

  std::mutex mutex_;
  std::optional<Moment> copied_;  // Nothing once it has passed.
  std::vector<Test> tests_;
  size_t reserved_ = 0;                                    // Verdicts, whose room is never used again.
  std::map<uintptr_t, std::unique_ptr<Event>> last_uses_;  // By stream.
  bool is_in_a_graph_ = false;
};

}  // namespace safecuda::runtime
