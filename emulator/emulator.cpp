// The scheduler. One cluster runs at a time, or a cooperative launch's whole grid; more start only while all
// that have started spin.
#include "emulator/emulator.h"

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
  Scheduler(const ir::Function& kernel, const Launch& launch, const Settings& settings)
      : plan_(kernel.plan),
        grid_(launch.grid),
        block_count_(grid_[0] * grid_[1] * grid_[2]),
        stops_at_fault_(settings.stops_at_fault),
        program_(assemble(kernel, settings.traced.has_value())),
        order_(plan_.threads, plan_.cluster_size, program_.has_signals),
        memory_(plan_, program_, launch, order_, faults_),
        collectives_(plan_, program_, block_count_, resident_, order_, faults_),
        machine_({plan_, program_, settings, resident_, order_, memory_, collectives_, faults_}),
        interpreter_(kernel, program_, launch, settings, memory_, collectives_, machine_, faults_) {}

  std::vector<Fault> run() {
    if (block_count_ == 0) return {};
    run_setup();
    while (started_ < block_count_ || !resident_.empty()) {
      if (resident_.empty()) start_blocks();
      if (!run_round() || (stops_at_fault_ && !faults_.all().empty())) return faults_.all();
    }
    collectives_.report_partial_invoke();
    return faults_.all();
  }

 private:
  void run_setup() {
    model_.registers = program_.registers;
    model_.iterations.resize(program_.loop_depth + 1);
    model_.local.resize(program_.local_bytes);
    model_.tiles.resize(program_.tile_count);
    model_.registers[kBlockCount] = block_count_;
    std::ranges::copy(grid_, model_.registers.begin() + kGridDim);
    Block block;
    interpreter_.start(model_, 0);
    interpreter_.resume(block, model_);
  }

  void start_blocks() {
    const int64_t end =
        plan_.cooperative ? block_count_ : std::min(started_ + plan_.cluster_size, block_count_);
    while (started_ < end) {
      resident_.push_back(vacant_block());
      start_block(*resident_.back(), started_++);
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
    block->threads.assign(plan_.threads, model_);
    block->waits_at.resize(plan_.threads);
    memory_.allocate_shared(*block);
    return block;
  }

  void start_block(Block& block, int64_t id) {
    block.id = id;
    block.unfinished = plan_.threads;
    block.uniform_values.clear();
    std::ranges::fill(block.shared, std::byte{});
    order_.start(id, block.order);
    const std::array index = {id % grid_[0], id / grid_[0] % grid_[1], id / grid_[0] / grid_[1]};
    for (int t = 0; t < plan_.threads; t++) {
      Thread& thread = block.threads[t];
      thread.id = t;
      thread.registers[kThreadId] = t;
      thread.registers[kBlockId] = id;
      std::ranges::copy(index, thread.registers.begin() + kBlockIndex);
      for (const Register variable : program_.setup_variables) {
        thread.registers[variable] = model_.registers[variable];
      }
      interpreter_.start(thread, program_.body);
      block.deferred.push_back(t);
    }
  }

  void end_block(Block& block) {
    interpreter_.end_block(block);
    machine_.exit(block);
  }

  // Gives each block a turn, and says whether the run can go on.
  bool run_round() {
    if (std::ranges::all_of(resident_, [](const auto& block) { return block->deferred.empty(); })) {
      collectives_.report_stuck();
      return false;
    }
    const int64_t progress = memory_.changes() + finished_threads_;
    for (const auto& block : resident_) run_turn(*block);
    for (auto& block : resident_) {
      if (block->unfinished == 0) vacant_.push_back(std::move(block));
    }
    std::erase(resident_, nullptr);

    const std::optional<Poll> poll = interpreter_.take_poll();
    if (memory_.changes() + finished_threads_ != progress) {
      idle_rounds_ = 0;
      return true;
    }
    return !poll || survives_idle_round(*poll);
  }

  void run_turn(Block& block) {
    if (block.deferred.empty()) return;
    order_.give_turn(block.id, block.order);
    block.ready.swap(block.deferred);
    while (!block.ready.empty()) {
      Thread& thread = block.threads[block.ready.front()];
      block.ready.pop_front();
      switch (interpreter_.resume(block, thread)) {
        case Pause::Finished:
          if (--block.unfinished == 0) end_block(block);
          finished_threads_++;
          break;
        case Pause::Waits: break;
        case Pause::GivesWay: block.deferred.push_back(thread.id); break;
      }
    }
  }

  bool survives_idle_round(const Poll& poll) {
    idle_rounds_++;
    if (started_ < block_count_ && std::ssize(resident_) * plan_.threads < kMaxSpinningThreads) {
      if (idle_rounds_ >= kIdleRoundsBeforeStarting) start_blocks();
      return true;
    }
    if (idle_rounds_ % kIdleRoundsPerComparison != 0 || !repeats_a_state()) return true;
    faults_.add({FaultKind::Deadlock, poll.op->span,
                 "this atomic waits for a value that no running thread will write", poll.block, poll.thread});
    return false;
  }

  // Memory is as it was, so the same registers mean the same future. This is Brent's search for a cycle.
  bool repeats_a_state() {
    uint64_t state = 0;
    for (const auto& block : resident_) {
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

  const ir::Plan& plan_;
  std::array<int64_t, 3> grid_;
  int64_t block_count_;
  bool stops_at_fault_;
  Program program_;
  FaultLog faults_;
  Blocks resident_;
  Blocks vacant_;  // Finished, and kept for their memory.
  Order order_;
  Memory memory_;
  Collectives collectives_;
  Machine machine_;
  Interpreter interpreter_;
  Thread model_;  // A thread after the setup.
  int64_t started_ = 0;
  int64_t finished_threads_ = 0;
  int64_t idle_rounds_ = 0;  // In which threads polled, since one last finished or changed memory.
  uint64_t saved_state_ = 0;
};

}  // namespace

std::vector<Fault> run(const ir::Function& kernel, const Launch& launch, const Settings& settings) {
  const ir::StandardRounding rounding;
  return Scheduler(kernel, launch, settings).run();
}

}  // namespace safecuda::emulator
