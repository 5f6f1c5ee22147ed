#include "emulator/core/collectives.h"

#include <fmt/format.h>

#include <algorithm>

#include "emulator/core/warp.h"
#include "ir/nvidia/machine.h"
#include "target/target.h"

namespace safecuda::emulator {
namespace {

Members members_of(const Group& group, const Thread& thread) {
  return {static_cast<int64_t>(thread.registers[group.first]),
          static_cast<int64_t>(thread.registers[group.size])};
}

// Adds one arrival, and says whether it was the last.
bool completes(std::vector<Meeting>& meetings, const Meeting& arrival) {
  auto meeting = std::find_if(meetings.rbegin(), meetings.rend(), [&](const Meeting& open) {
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

std::string name_of(const ir::Op& op) {
  if (op.kind == ir::OpKind::Shuffle) return "a shuffle";
  if (op.kind == ir::OpKind::Vote) return "a vote";
  if (op.kind == ir::OpKind::Machine)
    return fmt::format("`{}`", ir::name_of(op.info<ir::MachineInfo>().instruction));
  if (op.kind == ir::OpKind::Invoke) {
    const std::string& what = op.info<ir::InvokeInfo>().what;
    return what.empty() ? "an invoke" : what;
  }
  if (op.kind != ir::OpKind::Barrier) return fmt::format("`{}`", ir::traits_of(op.kind).name);
  const std::string& what = op.info<ir::BarrierInfo>().what;
  return what.empty() ? "a barrier" : what;
}

Fault partly_reached(const Meeting& meeting, std::string_view units) {
  const ir::Op& op = *meeting.instruction->op;
  return {FaultKind::Divergence, op.span,
          fmt::format("only {} of the {} {} that perform {} together reach it", meeting.arrived,
                      meeting.members.size, units, name_of(op)),
          meeting.first_block, meeting.first_thread};
}

}  // namespace

void Collectives::wake(Block& block, Members threads) {
  for (auto id = static_cast<int>(threads.first); threads.holds(id); id++) {
    block.waits_at[id].reset();
    block.ready.push_back(id);
  }
}

void Collectives::sleep(Block& block, Members threads, const Instruction& instruction, Condition& condition,
                        std::function<std::string()> awaited) {
  for (auto id = static_cast<int>(threads.first); threads.holds(id); id++) {
    block.waits_at[id] = block.threads[id].occasion(instruction);
  }
  if (condition.sleepers.empty()) conditions_.push_back(&condition);
  condition.sleepers.push_back({&block, threads, instruction.op, std::move(awaited)});
}

void Collectives::notify(Condition& condition) {
  if (condition.sleepers.empty()) return;
  std::erase(conditions_, &condition);
  for (const Condition::Sleeper& sleeper : std::exchange(condition.sleepers, {})) {
    for (auto id = static_cast<int>(sleeper.threads.first); sleeper.threads.holds(id); id++) {
      sleeper.block->waits_at[id].reset();
      sleeper.block->deferred.push_back(id);
    }
  }
}

Members Collectives::threads_of(const Thread& thread, const Instruction& instruction) const {
  if (instruction.opcode == Opcode::Exchange) {
    const auto width = static_cast<int64_t>(thread.registers[instruction.c]);
    return {thread.id / width * width, width};
  }
  if (instruction.opcode == Opcode::Machine) return {0, plan_.threads};
  const Group& group = program_.groups[instruction.index];
  const ir::BarrierReach reach = instruction.op->info<ir::BarrierInfo>().reach;
  const bool is_part = group.unit == ir::Unit::Thread && reach != ir::BarrierReach::Block;
  const Members threads = is_part ? members_of(group, thread) : Members{0, plan_.threads};
  if (reach != ir::BarrierReach::Warp) return threads;
  const int64_t warp = int64_t{thread.id} / kWarpSize * kWarpSize;
  const int64_t first = std::max(threads.first, warp);
  return {first, std::min(threads.first + threads.size, warp + kWarpSize) - first};
}

Members Collectives::blocks_of(const Block& block, const Thread& thread, const Instruction& barrier) const {
  if (barrier.opcode == Opcode::Machine)
    return {block.id / plan_.cluster_size * plan_.cluster_size, plan_.cluster_size};
  const Group& group = program_.groups[barrier.index];
  if (barrier.op->info<ir::BarrierInfo>().reach != ir::BarrierReach::Group ||
      group.unit == ir::Unit::Thread) {
    return {block.id, 1};
  }
  return group.unit == ir::Unit::Grid ? Members{0, block_count_} : members_of(group, thread);
}

bool Collectives::meet(Block& block, const Thread& thread, const Instruction& instruction, Members threads) {
  const Occasion occasion = thread.occasion(instruction);
  block.waits_at[thread.id] = occasion;
  const Meeting arrival{&instruction, occasion, threads, 0, block.id, thread.id};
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
  } else if (threads.size < plan_.threads) {
    order_.pass_narrow_barrier(block.order, static_cast<int>(threads.first), static_cast<int>(threads.size));
  } else if (blocks_of(block, thread, instruction).size == 1) {
    order_.pass_block_barrier(block.order);
  } else {
    return arrive_as_block(block, thread, instruction);
  }
  wake(block, threads);
}

void Collectives::arrive_as_block(Block& block, const Thread& thread, const Instruction& barrier) {
  const Members blocks = blocks_of(block, thread, barrier);
  const bool is_cluster = blocks.size == plan_.cluster_size && blocks.first % blocks.size == 0;
  if (!is_cluster && !(plan_.cooperative && blocks.size == block_count_)) {
    faults_.add(FaultKind::Deadlock, *barrier.op, block, thread, [&] {
      return fmt::format("{} waits for {} blocks that need not run together", name_of(*barrier.op),
                         blocks.size);
    });
    return;
  }
  if (!completes(block_meetings_, {&barrier, thread.occasion(barrier), blocks, 0, block.id, 0})) return;
  std::vector<BlockOrder*> cluster;
  for (const auto& member : resident_) {
    if (!blocks.holds(member->id)) continue;
    cluster.push_back(&member->order);
    if (std::ssize(cluster) == plan_.cluster_size) order_.pass_cluster_barrier(std::exchange(cluster, {}));
    wake(*member, {0, plan_.threads});
    // They run in a turn of their own, which begins after the barrier.
    member->deferred.swap(member->ready);
  }
  if (!is_cluster) order_.pass_grid_barrier();
}

void Collectives::count_invoke(const Block& block, const Thread& thread, const Instruction& instruction) {
  const Group& group = program_.groups[instruction.index];
  Members members = group.unit == ir::Unit::Grid ? Members{0, block_count_} : members_of(group, thread);
  if (group.unit == ir::Unit::Thread) {
    members.first += block.id * plan_.threads;
  } else {
    members = {members.first * plan_.threads, members.size * plan_.threads};
  }
  if (!members.holds(block.id * plan_.threads + thread.id)) {
    faults_.add(FaultKind::FalseFact, *instruction.op, block, thread, [&] {
      return fmt::format("a thread outside its group enters {}", name_of(*instruction.op));
    });
  }
  if (members.size == 1) return;
  const Occasion occasion = thread.occasion(instruction);
  const Meeting arrival{&instruction, occasion, members, 0, block.id, thread.id};
  const auto entry = invokes_.try_emplace(mix(occasion, members.first), arrival).first;
  if (++entry->second.arrived == members.size) invokes_.erase(entry);
}

void Collectives::report_threads_apart(const Block& block, const Meeting& meeting) {
  Fault fault = partly_reached(meeting, "threads");
  for (const Thread& thread : block.threads) {
    const std::optional<Occasion> wait = block.waits_at[thread.id];
    if (!meeting.members.holds(thread.id) || wait == meeting.occasion) continue;
    const Instruction& last = program_.code[thread.position - 1];
    const std::string_view state = !wait                          ? "has finished"
                                   : &last == meeting.instruction ? "waits there in another iteration"
                                                                  : "waits elsewhere";
    fault.message +=
        fmt::format(": thread {} does, and thread {} {}", meeting.first_thread, thread.id, state);
    if (wait) fault.notes.push_back({last.op->span, fmt::format("thread {} waits here", thread.id)});
    break;
  }
  faults_.add(std::move(fault));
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
  if (fault) faults_.add(std::move(*fault));
}

// A group that is apart with no sleeper among its threads is itself the cause of what others wait for.
bool Collectives::sleepers_explain_all() const {
  const auto awaits_sleeper = [&](const Block& block, const Meeting& meeting) {
    return std::ranges::any_of(conditions_, [&](const Condition* condition) {
      return std::ranges::any_of(condition->sleepers, [&](const Condition::Sleeper& sleeper) {
        return sleeper.block == &block && meeting.members.holds(sleeper.threads.first);
      });
    });
  };
  return std::ranges::all_of(resident_, [&](const auto& block) {
    return std::ranges::all_of(block->meetings,
                               [&](const Meeting& open) { return awaits_sleeper(*block, open); });
  });
}

void Collectives::report_stuck() {
  if (!conditions_.empty() && sleepers_explain_all()) return report_sleepers();
  // A narrow group that is apart also holds up the wider ones around it.
  for (const auto& block : resident_) {
    const auto narrowest =
        std::ranges::min_element(block->meetings, {}, [](const Meeting& open) { return open.members.size; });
    if (narrowest != block->meetings.end()) return report_threads_apart(*block, *narrowest);
  }
  if (!block_meetings_.empty()) faults_.add(partly_reached(block_meetings_.front(), "blocks"));
}

void Collectives::report_partial_invoke() {
  const auto first = std::ranges::min_element(invokes_, {}, [](const auto& entry) {
    const Meeting& open = entry.second;
    return std::tuple(open.first_block, open.instruction, open.first_thread, open.arrived);
  });
  if (first != invokes_.end()) faults_.add(partly_reached(first->second, "threads"));
}

}  // namespace safecuda::emulator
