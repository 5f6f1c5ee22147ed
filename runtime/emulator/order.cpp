#include "runtime/emulator/order.h"

#include <algorithm>
#include <limits>

#include "base/error.h"

namespace safecuda::runtime::emulator {

Time Order::tick() {
  if (now_ == std::numeric_limits<Time>::max()) {
    throw LaunchError("the CPU device can follow at most 2^32 barriers and blocks in one launch");
  }
  return ++now_;
}

void Order::start(BlockOrder& block) { block = {.started = tick(), .block_barrier = now_}; }

void Order::give_turn(int64_t number, const BlockOrder& block) {
  running_ = &block;
  if (turns_.empty() || turns_.back().block != number)
    turns_.push_back({tick(), static_cast<int32_t>(number)});
}

void Order::pass_narrow_barrier(BlockOrder& block, int first, int size) {
  block.narrow_barriers.resize(threads_);
  const auto members = block.narrow_barriers.begin() + first;
  auto joined = std::make_shared<std::vector<Time>>(threads_);
  for (int i = 0; i < size; i++) {
    if (!members[i] || (i > 0 && members[i] == members[i - 1])) continue;
    std::ranges::transform(*joined, *members[i], joined->begin(),
                           [](Time a, Time b) { return std::max(a, b); });
  }
  std::fill_n(joined->begin() + first, size, tick());
  std::fill_n(members, size, joined);
}

void Order::pass_block_barrier(BlockOrder& block) {
  block.block_barrier = tick();
  block.narrow_barriers.clear();
}

void Order::pass_cluster_barrier(BlockOrder& block) {
  pass_block_barrier(block);
  block.cluster_barrier = now_;
}

void Order::pass_grid_barrier() {
  grid_barrier_ = tick();
  turns_.clear();
}

int64_t Order::block_at(Time time) const {
  return std::prev(std::ranges::upper_bound(turns_, time, {}, &Turn::began))->block;
}

Distance Order::distance(Time time) const {
  if (time >= turns_.back().began) return Distance::Block;
  if (time < grid_barrier_ || (cluster_size_ == 1 && time < running_->started)) return Distance::Grid;
  const int64_t earlier = block_at(time);
  const int64_t later = turns_.back().block;
  if (earlier == later) return Distance::Block;
  return earlier / cluster_size_ == later / cluster_size_ ? Distance::Cluster : Distance::Grid;
}

bool Order::precedes_block(Time time, Distance distance) const {
  switch (distance) {
    case Distance::Block: return time < running_->block_barrier;
    case Distance::Cluster: return time < running_->cluster_barrier;
    case Distance::Grid: return time < grid_barrier_;
  }
  return false;
}

bool Order::precedes_thread(Time time, Distance distance, int earlier, int later) const {
  if (precedes_block(time, distance)) return true;
  if (distance != Distance::Block) return false;
  if (earlier == later) return true;
  const auto& narrow = running_->narrow_barriers;
  return !narrow.empty() && narrow[later] && time < (*narrow[later])[earlier];
}

}  // namespace safecuda::runtime::emulator
