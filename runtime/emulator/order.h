// Which accesses barriers have ordered.
//
// One clock ticks at each barrier, and whenever another block gets its turn. So the time of an access also
// tells its block, and the access precedes a thread's next one if a chain of barriers has linked the two
// threads since that time.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace safecuda::runtime::emulator {

using Time = uint32_t;  // From 1.

// What one block's threads are ordered after.
struct BlockOrder {
  Time started = 0;
  Time block_barrier = 0;  // The last one, or the block's start.
  Time cluster_barrier = 0;
  // For each thread, and then each other thread: the accesses before this time precede it. The threads of a
  // barrier share one list. Empty until a barrier of less than the block follows `block_barrier`.
  std::vector<std::shared_ptr<const std::vector<Time>>> narrow_barriers;
};

// The narrowest group that holds an earlier access and the running block.
enum class Distance : uint8_t { Block, Cluster, Grid };

class Order {
 public:
  Order(int threads, int cluster_size) : threads_(threads), cluster_size_(cluster_size) {}

  Time now() const { return now_; }

  void start(BlockOrder& block);
  void give_turn(int64_t number, const BlockOrder& block);

  void pass_narrow_barrier(BlockOrder& block, int first, int size);
  void pass_block_barrier(BlockOrder& block);
  void pass_cluster_barrier(BlockOrder& block);
  void pass_grid_barrier();

  // These take a time since the last grid barrier.
  int64_t block_at(Time time) const;
  Distance distance(Time time) const;

  // Whether what `earlier` did at that time and distance precedes all that the running block does next,
  bool precedes_block(Time time, Distance distance) const;
  // or what its thread `later` does.
  bool precedes_thread(Time time, Distance distance, int earlier, int later) const;

 private:
  struct Turn {
    Time began;
    int32_t block;
  };

  Time tick();

  int threads_;
  int cluster_size_;
  Time now_ = 0;
  Time grid_barrier_ = 0;
  std::vector<Turn> turns_;  // Since the last grid barrier.
  const BlockOrder* running_ = nullptr;
};

}  // namespace safecuda::runtime::emulator
