#include "emulator/core/collectives.h"

#include <fmt/format.h>

#include <algorithm>

#include "emulator/core/run.h"
#include "emulator/values/scalars.h"
#include "target/target.h"

namespace safecuda::emulator {
namespace {

Members members_of(const CurrentGroup& group, const Thread& thread) {
  return {static_cast<int64_t>(thread.registers[group.first]),
          static_cast<int64_t>(thread.registers[group.size])};
}

// Adds one arrival, and says whether it was the last.
bool completes(std::vector<Rendezvous>& meetings, const Rendezvous& arrival) {
  auto meeting = std::find_if(meetings.rbegin(), meetings.rend(), [&](const Rendezvous& open) {
    return open.occasion == arrival.occasion && open.members == arrival.members;
  });
  if (meeting == meetings.rend()) {
    meetings.push_back(arrival);
    meeting = meetings.rbegin();
  }
  if (++meeting->arrived < meeting->members.size) return false;
  meetings.erase(std::prev(meeting.base()));
  return true;
}

// Gives each lane its result of an Exchange at which they all wait.
void exchange(std::span<Thread> lanes, const Instruction& instruction) {
  const auto value_of = [&](int lane) { return lanes[lane].registers[instruction.a]; };
  const auto* const vote = std::get_if<ir::VoteKind>(&instruction.op->attribute);
  const auto width = static_cast<int>(lanes.size());
  ir::Bits result = 0;
  for (int lane = 0; lane < width; lane++) {
    if (vote == nullptr) {
      const auto argument = static_cast<int64_t>(lanes[lane].registers[instruction.b]);
      result = shuffled(instruction.op->info<ir::ShuffleKind>(), lane, width, argument, value_of);
    } else if (lane == 0 || *vote == ir::VoteKind::MatchAny) {
      result = voted(*vote, lane, width, value_of);
    }
    lanes[lane].registers[instruction.result] = result;
  }
}

}  // namespace

std::string Collectives::name_of(const Instruction& instruction) const {
  return instruction.opcode == Opcode::BlocksBarrier ? run_.bytecode.barrier_names[instruction.b]
                                                     : run_.bytecode.name_of(*instruction.op);
}

Fault Collectives::partly_reached(const Rendezvous& meeting, std::string_view units) const {
  return {FaultKind::Divergence, meeting.instruction->op->span,
          fmt::format("only {} of the {} {} that perform {} together reach it", meeting.arrived,
                      meeting.members.size, units, name_of(*meeting.instruction)),
          meeting.first_block, meeting.first_thread};
}

void Collectives::wake(Block& block, Members threads) {
  for (auto id = static_cast<int>(threads.first); threads.holds(id); id++) {
    block.waits_at[id].reset();
    block.ready.push_back(id);
  }
}

void Collectives::sleep(Block& block, Members threads, const Instruction& instruction, Condition& condition,
                        std::function<std::string()> awaited) {
  for (const Thread& thread : block.threads_of(threads))
    block.waits_at[thread.id] = thread.occasion(instruction);
  if (condition.sleepers.empty()) conditions_.push_back(&condition);
  condition.sleepers.push_back({&block, threads, instruction.op, std::move(awaited)});
}

void Collectives::notify(Condition& condition) {
  if (condition.sleepers.empty()) return;
  std::erase(conditions_, &condition);
  for (const Condition::Sleeper& sleeper : std::exchange(condition.sleepers, {})) {
    for (Thread& thread : sleeper.block->threads_of(sleeper.threads)) {
      if (condition.is_retried) thread.position--;
      sleeper.block->waits_at[thread.id].reset();
      sleeper.block->deferred.push_back(thread.id);
    }
  }
}

Members Collectives::threads_of(const Thread& thread, const Instruction& instruction) const {
  if (instruction.opcode == Opcode::Exchange) {
    const auto width = static_cast<int64_t>(thread.registers[instruction.c]);
    return {thread.id / width * width, width};
  }
  if (instruction.opcode == Opcode::BlocksBarrier) return {0, run_.plan.threads};
  const CurrentGroup& group = run_.bytecode.groups[instruction.index];
  const ir::BarrierReach reach = instruction.op->info<ir::BarrierInfo>().reach;
  const bool is_part = group.unit == ir::Unit::Thread && reach != ir::BarrierReach::Block;
  const Members threads = is_part ? members_of(group, thread) : Members{0, run_.plan.threads};
  if (reach != ir::BarrierReach::Warp) return threads;
  const int64_t warp = int64_t{thread.id} / kWarpSize * kWarpSize;
  const int64_t first = std::max(threads.first, warp);
  return {first, std::min(threads.first + threads.size, warp + kWarpSize) - first};
}

Members Collectives::blocks_of(const Thread& thread, const Instruction& barrier) const {
  if (barrier.opcode == Opcode::BlocksBarrier)
    return {thread.block() / barrier.index * barrier.index, barrier.index};
  const CurrentGroup& group = run_.bytecode.groups[barrier.index];
  const bool is_of_group = barrier.op->info<ir::BarrierInfo>().reach == ir::BarrierReach::Group;
  return is_of_group && group.unit != ir::Unit::Thread ? members_of(group, thread)
                                                       : Members{thread.block(), 1};
}

bool Collectives::meet(Block& block, const Thread& thread, const Instruction& instruction, Members threads) {
  const Occasion occasion = thread.occasion(instruction);
  block.waits_at[thread.id] = occasion;
  const Rendezvous arrival{&instruction, occasion, threads, 0, block.id, thread.id};
  // Such a group can never be whole.
  if (!threads.holds(thread.id) || threads.first < 0) {
    block.meetings.push_back(arrival);
    return false;
  }
  return completes(block.meetings, arrival);
}

void Collectives::arrive(Block& block, const Thread& thread, const Instruction& instruction) {
  const Members threads = threads_of(thread, instruction);
  if (!meet(block, thread, instruction, threads)) return;

  if (instruction.opcode == Opcode::Exchange) {
    exchange(block.threads_of(threads), instruction);
  } else if (threads.size < run_.plan.threads) {
    run_.order.pass_narrow_barrier(block.order, static_cast<int>(threads.first),
                                   static_cast<int>(threads.size));
  } else if (blocks_of(thread, instruction).size == 1) {
    run_.order.pass_block_barrier(block.order);
  } else {
    return arrive_as_block(block, thread, instruction);
  }
  wake(block, threads);
}

void Collectives::arrive_as_block(Block& block, const Thread& thread, const Instruction& barrier) {
  const Members blocks = blocks_of(thread, barrier);
  const bool is_cluster = blocks.size == run_.plan.cluster_size && blocks.first % blocks.size == 0;
  if (!is_cluster && !(run_.plan.cooperative && blocks.size == run_.block_count)) {
    run_.faults.add(FaultKind::Deadlock, *barrier.op, thread, [&] {
      return fmt::format("{} waits for {} blocks that need not run together", name_of(barrier), blocks.size);
    });
    return;
  }
  if (!completes(block_meetings_, {&barrier, thread.occasion(barrier), blocks, 0, block.id, 0})) return;
  std::vector<BlockOrder*> cluster;
  for (const auto& member : run_.resident) {
    if (!blocks.holds(member->id)) continue;
    cluster.push_back(&member->order);
    if (std::ssize(cluster) == run_.plan.cluster_size)
      run_.order.pass_cluster_barrier(std::exchange(cluster, {}));
    wake(*member, {0, run_.plan.threads});
    // They run in a timeslice of their own, which begins after the barrier.
    member->deferred.swap(member->ready);
  }
  if (!is_cluster) run_.order.pass_grid_barrier();
}

void Collectives::count_invoke(const Thread& thread, const Instruction& instruction) {
  const CurrentGroup& group = run_.bytecode.groups[instruction.index];
  Members members = members_of(group, thread);
  if (group.unit == ir::Unit::Thread) {
    members.first += thread.block() * run_.plan.threads;
  } else {
    members = {members.first * run_.plan.threads, members.size * run_.plan.threads};
  }
  if (!members.holds(thread.block() * run_.plan.threads + thread.id)) {
    run_.faults.add(FaultKind::FalseFact, *instruction.op, thread, [&] {
      return fmt::format("a thread outside its group enters {}", name_of(instruction));
    });
  }
  if (members.size == 1) return;
  const Occasion occasion = thread.occasion(instruction);
  const Rendezvous arrival{&instruction, occasion, members, 0, thread.block(), thread.id};
  const auto entry = invokes_.try_emplace(mix(occasion, members.first), arrival).first;
  if (++entry->second.arrived == members.size) invokes_.erase(entry);
}

void Collectives::report_threads_apart(const Block& block, const Rendezvous& meeting) {
  Fault fault = partly_reached(meeting, "threads");
  for (const Thread& thread : block.threads) {
    const std::optional<Occasion> wait = block.waits_at[thread.id];
    if (!meeting.members.holds(thread.id) || wait == meeting.occasion) continue;
    const Instruction& last = run_.bytecode.code[thread.position - 1];
    const std::string_view state = !wait                          ? "has finished"
                                   : &last == meeting.instruction ? "waits there in another iteration"
                                                                  : "waits elsewhere";
    fault.message +=
        fmt::format(": thread {} does, and thread {} {}", meeting.first_thread, thread.id, state);
    if (wait) fault.notes.push_back({last.op->span, fmt::format("thread {} waits here", thread.id)});
    break;
  }
  run_.faults.add(std::move(fault));
}

void Collectives::report_sleepers() {
  std::optional<Fault> fault;
  for (const Condition* condition : conditions_) {
    const ir::Op* last = nullptr;
    for (const auto& [block, threads, op, awaited] : condition->sleepers) {
      if (std::exchange(last, op) == op) continue;
      const std::string text =
          fmt::format("block {}, thread {} waits for {}", block->id, threads.first, awaited());
      if (fault) {
        fault->notes.push_back({op->span, text});
      } else {
        fault = {FaultKind::Deadlock, op->span, text + ", and no thread can go on", block->id,
                 static_cast<int>(threads.first)};
      }
    }
  }
  if (fault) run_.faults.add(std::move(*fault));
}

// A group that is apart with no sleeper among its threads is itself the cause of what others wait for.
bool Collectives::sleepers_explain_all() const {
  const auto awaits_sleeper = [&](const Block& block, const Rendezvous& meeting) {
    return std::ranges::any_of(conditions_, [&](const Condition* condition) {
      return std::ranges::any_of(condition->sleepers, [&](const Condition::Sleeper& sleeper) {
        return sleeper.block == &block && meeting.members.holds(sleeper.threads.first);
      });
    });
  };
  return std::ranges::all_of(run_.resident, [&](const auto& block) {
    return std::ranges::all_of(block->meetings,
                               [&](const Rendezvous& open) { return awaits_sleeper(*block, open); });
  });
}

void Collectives::report_stuck() {
  if (!conditions_.empty() && sleepers_explain_all()) return report_sleepers();
  // A narrow group that is apart also holds up the wider ones around it.
  for (const auto& block : run_.resident) {
    const auto narrowest = std::ranges::min_element(block->meetings, {},
                                                    [](const Rendezvous& open) { return open.members.size; });
    if (narrowest != block->meetings.end()) return report_threads_apart(*block, *narrowest);
  }
  if (!block_meetings_.empty()) run_.faults.add(partly_reached(block_meetings_.front(), "blocks"));
}

void Collectives::report_partial_invoke() {
  const auto first = std::ranges::min_element(invokes_, {}, [](const auto& entry) {
    const Rendezvous& open = entry.second;
    return std::tuple(open.first_block, open.instruction, open.first_thread, open.arrived);
  });
  if (first != invokes_.end()) run_.faults.add(partly_reached(first->second, "threads"));
}

}  // namespace safecuda::emulator
