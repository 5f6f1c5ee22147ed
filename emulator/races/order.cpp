#include "emulator/races/order.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/error.h"

namespace safecuda::emulator {
namespace {

void join_cluster(HandedOver& all, int64_t cluster, const SharedClock& clock) {
  const auto [known, is_new] = all.try_emplace(cluster, clock);
  if (known->second == clock) return;
  auto joined = std::make_shared<Clock>(*known->second);
  joined->join(*clock);
  known->second = std::move(joined);
}

}  // namespace

void Times::raise(Agent first, int count, Time time) {
  if (times_.size() < first + count) times_.resize(first + count);
  for (Time& known : std::span(times_).subspan(first, count)) known = std::max(known, time);
}

void Times::join(const Times& other, Agent first) {
  if (times_.size() < other.times_.size()) times_.resize(other.times_.size());
  for (size_t i = first; i < other.times_.size(); i++) times_[i] = std::max(times_[i], other.times_[i]);
}

void Times::meet(const Times& other) {
  times_.resize(std::min(times_.size(), other.times_.size()));
  for (size_t i = 0; i < times_.size(); i++) times_[i] = std::min(times_[i], other.times_[i]);
}

void Clock::join(const Clock& other) {
  seen.join(other.seen);
  fenced.join(other.fenced);
  if (!handed) handed = other.handed;
  if (!other.handed || handed == other.handed) return;
  auto joined = std::make_shared<HandedOver>(*handed);
  for (const auto& [cluster, clock] : *other.handed) join_cluster(*joined, cluster, clock);
  handed = std::move(joined);
}

Time Order::tick() {
  if (now_ == std::numeric_limits<Time>::max()) {
    throw LaunchError("the CPU device can follow at most 2^32 barriers and blocks in one launch");
  }
  return ++now_;
}

void Order::start(int64_t number, BlockOrder& block) {
  block = {.started = tick(), .block_barrier = now_};
  if (!has_signals_) return;
  block.first_agent = static_cast<Agent>(number % cluster_size_ * threads_);
  block.clocks.assign(threads_, blank_);
}

void Order::switch_to(int64_t number, const BlockOrder& block) {
  running_ = &block;
  if (timeslices_.empty() || timeslices_.back().block != number)
    timeslices_.push_back({tick(), static_cast<int32_t>(number)});
}

void Order::pass_narrow_barrier(BlockOrder& block, int first, int size) {
  block.clocks.resize(threads_, blank_);
  Signal all;
  release(block, first, size, all);
  std::fill_n(block.clocks.begin() + first, size, std::make_shared<Clock>(std::move(all.clock_)));
}

void Order::pass_block_barrier(BlockOrder& block) {
  if (has_signals_) {
    pass_narrow_barrier(block, 0, threads_);
  } else {
    block.clocks.clear();
  }
  block.block_barrier = tick();
}

void Order::pass_cluster_barrier(std::span<BlockOrder* const> blocks) {
  Signal all;
  for (BlockOrder* block : blocks) {
    pass_block_barrier(*block);
    block->cluster_barrier = now_;
    if (has_signals_) release(*block, 0, threads_, all);
  }
  if (!has_signals_) return;
  for (BlockOrder* block : blocks) acquire(*block, 0, threads_, all);
}

void Order::release(const BlockOrder& block, int first, int size, Signal& signal) {
  for (const SharedClock& clock : std::span(block.clocks).subspan(first, size)) {
    if (clock == signal.released_) continue;
    signal.clock_.join(*clock);
    signal.released_ = clock;
  }
  signal.clock_.seen.raise(block.first_agent + first, size, tick());
  signal.acquired_ = nullptr;
}

void Order::acquire(BlockOrder& block, int first, int size, Signal& signal) {
  for (SharedClock& clock : std::span(block.clocks).subspan(first, size)) {
    if (!signal.acquired_ || (clock != signal.acquirer_ && clock != signal.acquired_)) {
      auto joined = std::make_shared<Clock>(*clock);
      joined->join(signal.clock_);
      signal.acquirer_ = clock;
      signal.acquired_ = std::move(joined);
    }
    clock = signal.acquired_;
  }
}

void Order::learn(BlockOrder& block, int first, int size, Agent stream, Time time) {
  Signal finished;
  finished.add(stream, time);
  acquire(block, first, size, finished);
}

void Order::pass_proxy_fence(BlockOrder& block, int thread) {
  auto clock = std::make_shared<Clock>(*block.clocks[thread]);
  clock->fenced.join(clock->seen);
  clock->fenced.raise(block.first_agent + thread, 1, tick());
  block.clocks[thread] = std::move(clock);
}

void Order::hand_over(const BlockOrder& block, int first, int size, HandedOver& row) {
  Signal own;
  release(block, first, size, own);
  if (const auto earlier = std::exchange(own.clock_.handed, nullptr)) {
    for (const auto& [cluster, clock] : *earlier) join_cluster(row, cluster, clock);
  }
  join_cluster(row, running_cluster(), std::make_shared<Clock>(std::move(own.clock_)));
}

void Order::take_over(BlockOrder& block, int first, int size, HandedOver row) const {
  Signal all;
  all.clock_ = *row.at(running_cluster());
  all.clock_.handed = std::make_shared<HandedOver>(std::move(row));
  acquire(block, first, size, all);
}

bool Order::was_handed_over(Time time, int earlier, int later) const {
  if (!has_signals_ || !running_->clocks[later]->handed) return false;
  const HandedOver& handed = *running_->clocks[later]->handed;
  const int64_t block = block_at(time);
  const auto known = handed.find(block / cluster_size_);
  return known != handed.end() &&
         known->second->seen.covers(static_cast<Agent>(block % cluster_size_ * threads_ + earlier), time);
}

void Order::pass_grid_barrier() {
  grid_barrier_ = tick();
  timeslices_.clear();
}

int64_t Order::block_at(Time time) const {
  return std::prev(std::ranges::upper_bound(timeslices_, time, {}, &Timeslice::began))->block;
}

Distance Order::distance(Time time) const {
  if (time >= timeslices_.back().began) return Distance::Block;
  if (time < grid_barrier_ || (cluster_size_ == 1 && time < running_->started)) return Distance::Grid;
  const int64_t earlier = block_at(time);
  const int64_t later = timeslices_.back().block;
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
  return distance == Distance::Block
             ? running_->precedes(time, earlier, later)
             : precedes_block(time, distance) || was_handed_over(time, earlier, later);
}

}  // namespace safecuda::emulator
