// The scheduler. One cluster runs at a time, or a cooperative launch's whole grid; more start only while all
// that have started spin.
#include <algorithm>
#include <bit>

#include "emulator/core/interpreter.h"

namespace safecuda::emulator {
namespace {

constexpr int64_t kMaxSpinningThreads = 1 << 16;
constexpr int64_t kIdleRoundsBeforeStarting = 4;
constexpr int64_t kIdleRoundsPerComparison = 16;

class Scheduler {
 public:
  explicit Scheduler(Run& run) : run_(run), plan_(run.plan), interpreter_(run) {}

  std::vector<Fault> run() {
    if (run_.block_count == 0) return {};
    run_setup();
    while (started_ < run_.block_count || !run_.resident.empty()) {
      if (run_.resident.empty()) start_blocks();
      if (!run_round() || (run_.settings.stops_at_fault && !run_.faults.all().empty()))
        return run_.faults.all();
    }
    run_.collectives.report_partial_invoke();
    return run_.faults.all();
  }

 private:
  void run_setup() {
    prototype_.registers = run_.bytecode.registers;
    prototype_.iterations.resize(run_.bytecode.loop_depth + 1);
    prototype_.local.resize(run_.bytecode.local_bytes);
    prototype_.tiles.resize(run_.bytecode.tile_count);
    prototype_.registers[kBlockCount] = run_.block_count;
    std::ranges::copy(run_.launch.grid, prototype_.registers.begin() + kGridDim);
    Block block;
    interpreter_.start(prototype_, 0);
    interpreter_.resume(block, prototype_);
  }

  void start_blocks() {
    const int64_t end =
        plan_.cooperative ? run_.block_count : std::min(started_ + plan_.cluster_size, run_.block_count);
    while (started_ < end) {
      run_.resident.push_back(vacant_block());
      start_block(*run_.resident.back(), started_++);
    }
    idle_rounds_ = 0;
  }

  std::unique_ptr<Block> vacant_block() {
    if (!vacant_.empty()) {
      std::unique_ptr<Block> block = std::move(vacant_.back());
      vacant_.pop_back();
      return block;
    }
    auto block = std::make_unique<Block>();
    block->seat = run_.resident.size();  // None is vacant, so all the others are resident.
    block->threads.assign(plan_.threads, prototype_);
    block->waits_at.resize(plan_.threads);
    run_.memory.allocate_shared(*block);
    return block;
  }

  void start_block(Block& block, int64_t id) {
    block.id = id;
    block.unfinished = plan_.threads;
    block.uniform_values.clear();
    std::ranges::fill(block.shared, std::byte{});
    run_.order.start(id, block.order);
    const auto& [x, y, z] = run_.launch.grid;
    const std::array index = {id % x, id / x % y, id / x / y};
    for (int t = 0; t < plan_.threads; t++) {
      Thread& thread = block.threads[t];
      thread.id = t;
      thread.registers[kThreadId] = t;
      thread.registers[kBlockId] = id;
      std::ranges::copy(index, thread.registers.begin() + kBlockIndex);
      for (const Register variable : run_.bytecode.setup_variables) {
        thread.registers[variable] = prototype_.registers[variable];
      }
      interpreter_.start(thread, run_.bytecode.body);
      block.deferred.push_back(t);
    }
  }

  // Gives each block a timeslice, and says whether the run can go on.
  bool run_round() {
    if (std::ranges::all_of(run_.resident, [](const auto& block) { return block->deferred.empty(); })) {
      run_.collectives.report_stuck();
      return false;
    }
    const int64_t progress = run_.memory.changes() + finished_threads_;
    for (const auto& block : run_.resident) run_timeslice(*block);
    for (auto& block : run_.resident) {
      if (block->unfinished == 0) vacant_.push_back(std::move(block));
    }
    std::erase(run_.resident, nullptr);

    const std::optional<Poll> poll = interpreter_.take_poll();
    if (run_.memory.changes() + finished_threads_ != progress) {
      idle_rounds_ = 0;
      return true;
    }
    return !poll || survives_idle_round(*poll);
  }

  void run_timeslice(Block& block) {
    if (block.deferred.empty()) return;
    run_.order.switch_to(block.id, block.order);
    block.ready.swap(block.deferred);
    while (!block.ready.empty()) {
      Thread& thread = block.threads[block.ready.front()];
      block.ready.pop_front();
      const Pause pause = interpreter_.resume(block, thread);
      if (pause == Pause::GivesWay) block.deferred.push_back(thread.id);
      if (pause != Pause::Finished) continue;
      if (--block.unfinished == 0) interpreter_.end_block(block);
      finished_threads_++;
    }
  }

  bool survives_idle_round(const Poll& poll) {
    idle_rounds_++;
    if (started_ < run_.block_count && std::ssize(run_.resident) * plan_.threads < kMaxSpinningThreads) {
      if (idle_rounds_ >= kIdleRoundsBeforeStarting) start_blocks();
      return true;
    }
    if (idle_rounds_ % kIdleRoundsPerComparison != 0 || !repeats_a_state()) return true;
    run_.faults.add({FaultKind::Deadlock, poll.op->span,
                     "this atomic waits for a value that no running thread will write", poll.block,
                     poll.thread});
    return false;
  }

  // Memory is as it was, so the same registers mean the same future. This is Brent's search for a cycle.
  bool repeats_a_state() {
    uint64_t state = 0;
    for (const auto& block : run_.resident) {
      for (const Thread& thread : block->threads) {
        state = mix(state, thread.position);
        for (const ir::Bits value : thread.registers) state = mix(state, value);
      }
    }
    const auto comparisons = static_cast<uint64_t>(idle_rounds_ / kIdleRoundsPerComparison);
    if (comparisons > 1 && state == saved_state_) return true;
    if (std::has_single_bit(comparisons)) saved_state_ = state;
    return false;
  }

  Run& run_;
  const ir::Plan& plan_;
  Interpreter interpreter_;
  std::vector<std::unique_ptr<Block>> vacant_;  // Finished, and kept for their memory.
  Thread prototype_;                            // A thread after the setup.
  int64_t started_ = 0;
  int64_t finished_threads_ = 0;
  int64_t idle_rounds_ = 0;  // In which threads polled, since one last finished or changed memory.
  uint64_t saved_state_ = 0;
};

}  // namespace

std::vector<Fault> schedule(Run& run) { return Scheduler(run).run(); }

}  // namespace safecuda::emulator
