// Which accesses barriers and signals have ordered.
//
// One clock ticks at each barrier, and whenever another block starts to run. So the time of an access also
// tells its block, and the access precedes a thread's next one if a chain of barriers has linked the two
// threads since that time. A signal links them one way only: from those that release it to those that acquire
// it. So does a latch, and it alone does so between any two blocks.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

namespace safecuda::emulator {

using Time = uint32_t;  // From 1.

// What acts on memory in a cluster: a thread, or a stream of asynchronous operations that finish in order.
using Agent = uint32_t;

// For each agent, the time before which its accesses are known to have finished.
class Times {
 public:
  bool covers(Agent agent, Time time) const { return agent < times_.size() && time < times_[agent]; }
  void raise(Agent first, int count, Time time);
  void join(const Times& other, Agent first = 0);
  void meet(const Times& other);

 private:
  std::vector<Time> times_;
};

struct Clock;
using SharedClock = std::shared_ptr<const Clock>;

// What latches have passed on: for each cluster, a clock of its own agents.
using HandedOver = std::map<int64_t, SharedClock>;

struct Clock {
  Times seen;
  Times fenced;  // With a proxy fence on the way.
  std::shared_ptr<const HandedOver> handed{};

  void join(const Clock& other);
};

// All that has been released into it.
class Signal {
 public:
  const Clock& clock() const { return clock_; }
  // Whoever acquires it learns that the agent's operations so far have finished.
  void add(Agent agent, Time time) {
    clock_.seen.raise(agent, 1, time);
    acquired_ = nullptr;
  }
  // Or what a clock knows of the agents from `first`, which are streams.
  void add_streams(const SharedClock& clock, Agent first) {
    clock_.seen.join(clock->seen, first);
    acquired_ = nullptr;
  }

 private:
  friend class Order;

  Clock clock_;
  // Neighbours mostly share a clock, so the last join in each direction is kept.
  SharedClock released_;
  SharedClock acquirer_;
  SharedClock acquired_;
};

// What one block's threads are ordered after.
struct BlockOrder {
  Time started = 0;
  Time block_barrier = 0;  // The last one, or the block's start.
  Time cluster_barrier = 0;
  Agent first_agent = 0;  // Its thread 0.
  // For each thread. Those of a barrier share one. In a program without signals it is empty until a barrier
  // of less than the block follows `block_barrier`.
  std::vector<SharedClock> clocks{};

  // Whether what its thread `earlier` did at that time precedes what `later` does next.
  bool precedes(Time time, int earlier, int later) const {
    return time < block_barrier || earlier == later ||
           (!clocks.empty() && clocks[later]->seen.covers(first_agent + earlier, time));
  }
};

// The narrowest group that holds an earlier access and the running block.
enum class Distance : uint8_t { Block, Cluster, Grid };

class Order {
 public:
  Order(int threads, int cluster_size, bool has_signals)
      : threads_(threads), cluster_size_(cluster_size), has_signals_(has_signals) {}

  Time now() const { return now_; }

  Time tick();

  void start(int64_t number, BlockOrder& block);
  void switch_to(int64_t number, const BlockOrder& block);

  void pass_narrow_barrier(BlockOrder& block, int first, int size);
  void pass_block_barrier(BlockOrder& block);
  void pass_cluster_barrier(std::span<BlockOrder* const> blocks);
  void pass_grid_barrier();

  // What these threads have done, and all that precedes it, precedes what an acquirer does afterwards.
  // Between blocks that orders only shared memory.
  void release(const BlockOrder& block, int first, int size, Signal& signal);
  static void acquire(BlockOrder& block, int first, int size, Signal& signal);
  static void learn(BlockOrder& block, int first, int size, Agent stream, Time time);
  void pass_proxy_fence(BlockOrder& block, int thread);

  // An arrival of these threads of the running block, and then the one that fills the row.
  void hand_over(const BlockOrder& block, int first, int size, HandedOver& row);
  void take_over(BlockOrder& block, int first, int size, HandedOver row) const;

  // These take a time since the last grid barrier.
  int64_t block_at(Time time) const;
  Distance distance(Time time) const;

  // Whether what `earlier` did at that time and distance precedes all that the running block does next,
  bool precedes_block(Time time, Distance distance) const;
  // or what its thread `later` does.
  bool precedes_thread(Time time, Distance distance, int earlier, int later) const;

 private:
  struct Timeslice {
    Time began;
    int32_t block;
  };

  int64_t running_cluster() const { return timeslices_.back().block / cluster_size_; }
  bool was_handed_over(Time time, int earlier, int later) const;

  int threads_;
  int cluster_size_;
  bool has_signals_;
  SharedClock blank_ = std::make_shared<Clock>();
  Time now_ = 0;
  Time grid_barrier_ = 0;
  std::vector<Timeslice> timeslices_;  // Since the last grid barrier.
  const BlockOrder* running_ = nullptr;
};

}  // namespace safecuda::emulator
