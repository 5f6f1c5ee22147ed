#include "emulator/nvidia/mbarriers.h"

#include <cstdlib>

namespace safecuda::emulator::nvidia {

void Mbarriers::init(const Step& step) {
  const int64_t address = chip_.locate(step, step.op.barrier, kMbarrierBytes, kMbarrierBytes);
  const int count = step.info().count;
  if (address < 0 ||
      !chip_.expect(step, count >= 1 && count <= kMaxMbarrierCount, "has a count of {}", count))
    return;
  chip_.run.memory.record(step.op.barrier, address, kMbarrierBytes, step.block, step.thread);
  chip_.async.set_barrier(step.block, address, true);
  const Barrier barrier{.block = &step.block,
                        .name = element_of(chip_.site(step.op.barrier), step.thread),
                        .stream = chip_.stream(step.block, StreamKind::Mbarrier, address),
                        .maker = step.agent(),
                        .made = chip_.run.order.now(),
                        .count = count};
  barriers_[step.block.id].try_emplace(address, barrier);
}

void Mbarriers::fence_inits(const Step& step) {
  for (auto& [address, barrier] : barriers_[step.block.id]) {
    if (barrier.maker == step.agent() && barrier.fenced == 0) barrier.fenced = chip_.run.order.now();
  }
}

Mbarriers::Barrier* Mbarriers::find(const Step& step, Block& block) {
  const int64_t address = chip_.locate(step, step.op.barrier, kMbarrierBytes, kMbarrierBytes);
  if (address < 0) return nullptr;
  std::map<int64_t, Barrier>& barriers = barriers_[block.id];
  const auto found = barriers.find(address);
  if (found == barriers.end()) {
    chip_.expect(step, false, "uses `{}` of block {}, which is no mbarrier: it is not yet initialised",
                 element_of(chip_.site(step.op.barrier), step.thread), block.id);
    return nullptr;
  }
  Barrier& barrier = found->second;
  chip_.expect(step, barrier.maker == step.agent() || step.clock().seen.covers(barrier.maker, barrier.made),
               "uses `{}` of block {}, with no barrier since its initialisation", barrier.name, block.id);
  barrier.is_reached_by_peers |= &block != &step.block;
  barrier.users[step.agent()] = {chip_.run.order.now(), step.instruction.op};
  return &barrier;
}

bool Mbarriers::test_knows_end(const Step& step, const Barrier& barrier, int back) {
  return chip_.expect(
      step, barrier.phases <= back || step.clock().seen.covers(barrier.stream, barrier.ends.at(back)),
      "could act on the wrong phase of `{}` in block {}: it is not ordered after any wait for phase {}",
      barrier.name, barrier.block->id, barrier.phases - 1 - back);
}

Mbarriers::Barrier* Mbarriers::find_to_change(const Step& step, Block& block) {
  Barrier* const barrier = find(step, block);
  if (barrier != nullptr) test_knows_end(step, *barrier, 0);
  return barrier;
}

void Mbarriers::test_init_fence(const Step& step, const Barrier& barrier) {
  const bool is_fenced = barrier.fenced != 0 && (barrier.maker == step.agent() ||
                                                 step.clock().seen.covers(barrier.maker, barrier.fenced));
  const bool passed_proxy =
      barrier.block == &step.block && step.clock().fenced.covers(barrier.maker, barrier.made);
  chip_.expect(step, is_fenced || passed_proxy,
               "uses `{}` of block {}, with no `fence_init` since its initialisation", barrier.name,
               barrier.block->id);
}

// What a thread did with a barrier also precedes the end of the asynchronous work that it began later.
bool Mbarriers::covers(const Barrier& barrier, const Times& seen, Agent thread, Time time) const {
  const auto id = static_cast<int>(thread - barrier.block->order.first_agent);
  return seen.covers(thread, time) ||
         (id >= 0 && id < chip_.run.plan.threads && chip_.has_moved_on(*barrier.block, id, time, seen));
}

void Mbarriers::end_phase_if_done(Barrier& barrier) {
  if (barrier.pending != 0 || barrier.bytes != 0) return;
  for (const auto& [thread, use] : barrier.due) {
    if (covers(barrier, barrier.arrivals.clock().seen, thread, use.time) ||
        covers(barrier, barrier.causes.clock().seen, thread, use.time))
      continue;
    chip_.report(
        *use.op, *barrier.block, static_cast<int>(thread) % chip_.run.plan.threads,
        fmt::format("could come too late: phase {} of `{}` can end before it, since no arrival in that "
                    "phase is ordered after it",
                    barrier.phases, barrier.name));
    break;
  }
  barrier.due.clear();
  barrier.phases++;
  barrier.pending = barrier.count;
  barrier.ends = {chip_.run.order.tick(), barrier.ends[0]};
  barrier.arrivals.add(barrier.stream, chip_.run.order.tick());
  barrier.ended = barrier.arrivals;
  chip_.run.collectives.notify(barrier.next_end);
}

void Mbarriers::add_bytes(const Step& step, Barrier& barrier, int64_t bytes) {
  barrier.bytes += bytes;
  chip_.expect(step, std::abs(barrier.bytes) <= kMaxMbarrierCount,
               "leaves `{}` with {} bytes pending, past the limit of {}", barrier.name, barrier.bytes,
               kMaxMbarrierCount);
}

void Mbarriers::count_arrival(const Step& step, Barrier& barrier) {
  if (!chip_.expect(step, barrier.pending > 0,
                    "is one arrival more than the {} of `{}`, whose phase {} awaits {} bytes", barrier.count,
                    barrier.name, barrier.phases, barrier.bytes)) {
    return;
  }
  barrier.pending--;
  end_phase_if_done(barrier);
}

void Mbarriers::expect_bytes(const Step& step) {
  Barrier* const barrier = find_to_change(step, step.block);
  if (barrier == nullptr) return;
  barrier->due[step.agent()] = {chip_.run.order.now(), step.instruction.op};
  add_bytes(step, *barrier, step.info().count);
  end_phase_if_done(*barrier);
}

void Mbarriers::arrive(const Step& step, Block* target) {
  Barrier* const barrier = target != nullptr ? find_to_change(step, *target) : nullptr;
  if (barrier == nullptr) return;
  if (target != &step.block) test_init_fence(step, *barrier);
  if (step.info().instruction == ir::Instruction::BarrierArrive) add_bytes(step, *barrier, step.info().count);
  chip_.run.order.release(step.block.order, step.thread.id, 1, barrier->arrivals);
  count_arrival(step, *barrier);
}

// A copy cannot count before it is issued, so those who wait for it learn which phases had ended by then.
void Mbarriers::note_cause(const Step& step, Barrier& barrier) {
  chip_.run.order.release(step.block.order, step.thread.id, 1, barrier.causes);
  barrier.arrivals.add_streams(step.block.order.clocks[step.thread.id], chip_.first_stream());
}

void Mbarriers::arrive_after(const Step& step, Flights& copies) {
  Barrier* const barrier = find_to_change(step, step.block);
  if (barrier == nullptr) return;
  const Time now = chip_.run.order.tick();
  barrier->copies.emplace_back(&copies, now);
  barrier->arrivals.add(chip_.stream(step.block, StreamKind::Copies, step.thread.id), now);
  note_cause(step, *barrier);
  count_arrival(step, *barrier);
}

std::optional<Agent> Mbarriers::count_load(const Step& step, Block& target, Flight flight, int64_t bytes) {
  Barrier* const barrier = find_to_change(step, target);
  if (barrier == nullptr) return std::nullopt;
  test_init_fence(step, *barrier);
  // The flight stands for this use from here on.
  barrier->users.erase(step.agent());
  barrier->loads.issue(chip_, step, std::move(flight));
  note_cause(step, *barrier);
  add_bytes(step, *barrier, -bytes);
  end_phase_if_done(*barrier);
  return barrier->stream;
}

void Mbarriers::land(Barrier& barrier) {
  const Time end = barrier.ends[0];
  barrier.loads.finish(chip_, *barrier.block, end, true);
  std::erase_if(barrier.copies, [&](const auto& arrival) {
    const auto [copies, time] = arrival;
    if (time < end) copies->finish(chip_, *barrier.block, time, true);
    return time < end;
  });
}

bool Mbarriers::wait(const Step& step) {
  Barrier* const barrier = find(step, step.block);
  const int64_t parity = step.number();
  if (barrier == nullptr || !chip_.expect(step, parity == 0 || parity == 1, "has a parity of {}", parity))
    return true;
  if (barrier->phases % 2 == parity) {
    test_knows_end(step, *barrier, 0);
    chip_.run.collectives.sleep(step.block, step.members, step.instruction, barrier->next_end, [barrier] {
      return fmt::format("phase {} of `{}`, which lacks {} of its {} arrivals and {} bytes", barrier->phases,
                         barrier->name, barrier->pending, barrier->count, barrier->bytes);
    });
    return false;
  }
  test_knows_end(step, *barrier, 1);
  chip_.expect(step, !barrier->is_reached_by_peers || step.info().count != 0,
               "has only its block's scope, and other blocks reach `{}`", barrier->name);
  barrier->due[step.agent()] = {chip_.run.order.now(), step.instruction.op};
  land(*barrier);
  Order::acquire(step.block.order, step.thread.id, 1, barrier->ended);
  return true;
}

void Mbarriers::exit(const Block& block, const Times& seen) {
  for (const auto& [address, barrier] : barriers_[block.id]) {
    if (const Flight* const load = barrier.loads.newest()) {
      chip_.report(*load->op, block, load->thread,
                   fmt::format("is in flight when its block exits: nothing waited for `{}`", barrier.name));
    }
    for (const auto& [thread, use] : barrier.users) {
      const bool is_local = thread - block.order.first_agent < block.threads.size();
      if (is_local || covers(barrier, seen, thread, use.time)) continue;
      chip_.report(*use.op, block, static_cast<int>(thread) % chip_.run.plan.threads,
                   fmt::format("could use `{}` of block {} after that block exits", barrier.name, block.id));
    }
    chip_.async.set_barrier(block, address, false);
  }
  barriers_.erase(block.id);
}

}  // namespace safecuda::emulator::nvidia
