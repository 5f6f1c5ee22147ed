#include "emulator/nvidia/mbarriers.h"

#include <algorithm>

namespace safecuda::emulator {
namespace {

constexpr int kMaxCount = (1 << 20) - 1;

}  // namespace

void Mbarriers::init(const Step& step) {
  const int64_t address = device_.locate(step, step.op.barrier, kBarrierBytes, kBarrierBytes);
  const int count = step.info().count;
  if (address < 0 || !device_.expect(step, count >= 1 && count <= kMaxCount, "has a count of {}", count))
    return;
  device_.memory.record(step.op.barrier, address, kBarrierBytes, step.block, step.thread);
  step.block.async->set_barrier(address, true);
  barriers_.try_emplace({step.block.id, address},
                        Barrier{.block = &step.block,
                                .address = address,
                                .name = element_of(device_.program.sites[step.op.barrier], step.thread),
                                .stream = device_.stream(step.block, StreamKind::Mbarrier, address),
                                .maker = step.agent(),
                                .made = device_.order.now(),
                                .count = count,
                                .pending = count});
}

void Mbarriers::fence_inits(const Step& step) {
  for (auto& [place, barrier] : barriers_) {
    if (barrier.block == &step.block && barrier.maker == step.agent() && barrier.fenced == 0) {
      barrier.fenced = device_.order.now();
    }
  }
}

Mbarriers::Barrier* Mbarriers::find(const Step& step, Block& block) {
  const int64_t address = device_.locate(step, step.op.barrier, kBarrierBytes, kBarrierBytes);
  if (address < 0) return nullptr;
  const auto found = barriers_.find({block.id, address});
  if (found == barriers_.end()) {
    device_.expect(step, false, "uses `{}` of block {}, which is no mbarrier: it is not yet initialised",
                   element_of(device_.program.sites[step.op.barrier], step.thread), block.id);
    return nullptr;
  }
  Barrier& barrier = found->second;
  device_.expect(step, barrier.maker == step.agent() || step.clock().seen.covers(barrier.maker, barrier.made),
                 "uses `{}` of block {}, with no barrier since its initialisation", barrier.name, block.id);
  barrier.is_reached_by_peers |= &block != &step.block;
  barrier.users[step.agent()] = {device_.order.now(), step.instruction.op};
  return &barrier;
}

bool Mbarriers::test_knows_end(const Step& step, const Barrier& barrier, int back) {
  return device_.expect(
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
  device_.expect(step, is_fenced || passed_proxy,
                 "uses `{}` of block {}, with no `fence_init` since its initialisation", barrier.name,
                 barrier.block->id);
}

// What a thread did with a barrier also precedes the end of the asynchronous work that it began later.
bool Mbarriers::covers(const Barrier& barrier, const Times& seen, Agent thread, Time time) const {
  const auto id = static_cast<int>(thread - barrier.block->order.first_agent);
  return seen.covers(thread, time) ||
         (id >= 0 && id < device_.plan.threads && device_.has_moved_on(*barrier.block, id, time, seen));
}

void Mbarriers::end_phase_if_done(Barrier& barrier) {
  if (barrier.pending != 0 || barrier.bytes != 0) return;
  for (const auto& [thread, use] : barrier.due) {
    if (covers(barrier, barrier.arrivals.clock().seen, thread, use.time) ||
        covers(barrier, barrier.causes.clock().seen, thread, use.time))
      continue;
    device_.report(
        *use.op, *barrier.block, static_cast<int>(thread) % device_.plan.threads,
        fmt::format("could come too late: phase {} of `{}` can end before it, since no arrival in that "
                    "phase is ordered after it",
                    barrier.phases, barrier.name));
    break;
  }
  barrier.due.clear();
  barrier.phases++;
  barrier.pending = barrier.count;
  barrier.ends = {device_.order.tick(), barrier.ends[0]};
  barrier.arrivals.add(barrier.stream, device_.order.tick());
  barrier.ended = barrier.arrivals;
  device_.collectives.notify(barrier.next_end);
}

void Mbarriers::add_bytes(const Step& step, Barrier& barrier, int64_t bytes) {
  barrier.bytes += bytes;
  device_.expect(step, std::abs(barrier.bytes) <= kMaxCount,
                 "leaves `{}` with {} bytes pending, past the limit of {}", barrier.name, barrier.bytes,
                 kMaxCount);
}

void Mbarriers::count_arrival(const Step& step, Barrier& barrier) {
  if (!device_.expect(step, barrier.pending > 0,
                      "is one arrival more than the {} of `{}`, whose phase {} awaits {} bytes",
                      barrier.count, barrier.name, barrier.phases, barrier.bytes)) {
    return;
  }
  barrier.pending--;
  end_phase_if_done(barrier);
}

void Mbarriers::expect_bytes(const Step& step) {
  Barrier* const barrier = find_to_change(step, step.block);
  if (barrier == nullptr) return;
  barrier->due[step.agent()] = {device_.order.now(), step.instruction.op};
  add_bytes(step, *barrier, step.info().count);
  end_phase_if_done(*barrier);
}

void Mbarriers::arrive(const Step& step) {
  Barrier* const barrier = find_to_change(step, step.block);
  if (barrier == nullptr) return;
  add_bytes(step, *barrier, step.info().count);
  device_.order.release(step.block.order, step.thread.id, 1, barrier->arrivals);
  count_arrival(step, *barrier);
}

void Mbarriers::arrive_in(const Step& step) {
  Block* const target = device_.peer(step, static_cast<int64_t>(step.operand(2)));
  Barrier* const barrier = target != nullptr ? find_to_change(step, *target) : nullptr;
  if (barrier == nullptr) return;
  if (target != &step.block) test_init_fence(step, *barrier);
  device_.order.release(step.block.order, step.thread.id, 1, barrier->arrivals);
  count_arrival(step, *barrier);
}

// A copy cannot count before it is issued, so those who wait for it learn which phases had ended by then.
void Mbarriers::note_cause(const Step& step, Barrier& barrier) {
  device_.order.release(step.block.order, step.thread.id, 1, barrier.causes);
  barrier.arrivals.add_streams(step.block.order.clocks[step.thread.id], device_.first_stream());
}

void Mbarriers::arrive_after(const Step& step, Flights& copies) {
  Barrier* const barrier = find_to_change(step, step.block);
  if (barrier == nullptr) return;
  const Time now = device_.order.tick();
  barrier->copies.emplace_back(&copies, now);
  barrier->arrivals.add(device_.stream(step.block, StreamKind::Copies, step.thread.id), now);
  note_cause(step, *barrier);
  count_arrival(step, *barrier);
}

std::optional<Agent> Mbarriers::count_load(const Step& step, Block& target, Flight flight, int64_t bytes) {
  Barrier* const barrier = find_to_change(step, target);
  if (barrier == nullptr) return std::nullopt;
  test_init_fence(step, *barrier);
  // The flight stands for this use from here on.
  barrier->users.erase(step.agent());
  barrier->loads.issue(device_, step, std::move(flight));
  note_cause(step, *barrier);
  add_bytes(step, *barrier, -bytes);
  end_phase_if_done(*barrier);
  return barrier->stream;
}

void Mbarriers::land(Barrier& barrier) {
  const Time end = barrier.ends[0];
  barrier.loads.finish(device_, *barrier.block, end, true);
  std::erase_if(barrier.copies, [&](const auto& arrival) {
    const auto [copies, time] = arrival;
    if (time < end) copies->finish(device_, *barrier.block, time, true);
    return time < end;
  });
}

bool Mbarriers::wait(const Step& step) {
  Barrier* const barrier = find(step, step.block);
  const auto parity = static_cast<int64_t>(step.operand(2));
  if (barrier == nullptr || !device_.expect(step, parity == 0 || parity == 1, "has a parity of {}", parity))
    return true;
  if (barrier->phases % 2 == parity) {
    test_knows_end(step, *barrier, 0);
    device_.collectives.sleep(step.block, step.members, step.instruction, barrier->next_end, [barrier] {
      return fmt::format("phase {} of `{}`, which lacks {} of its {} arrivals and {} bytes", barrier->phases,
                         barrier->name, barrier->pending, barrier->count, barrier->bytes);
    });
    return false;
  }
  test_knows_end(step, *barrier, 1);
  device_.expect(step, !barrier->is_reached_by_peers || step.info().count != 0,
                 "has only its block's scope, and other blocks reach `{}`", barrier->name);
  barrier->due[step.agent()] = {device_.order.now(), step.instruction.op};
  land(*barrier);
  Order::acquire(step.block.order, step.thread.id, 1, barrier->ended);
  return true;
}

void Mbarriers::test_idle(const Barrier& barrier, const Times& seen) {
  const Block& block = *barrier.block;
  if (const Flight* const load = barrier.loads.newest()) {
    device_.report(*load->op, block, load->thread,
                   fmt::format("is in flight when its block exits: nothing waited for `{}`", barrier.name));
  }
  for (const auto& [thread, use] : barrier.users) {
    const bool is_local = thread - block.order.first_agent < block.threads.size();
    if (is_local || covers(barrier, seen, thread, use.time)) continue;
    device_.report(*use.op, block, static_cast<int>(thread) % device_.plan.threads,
                   fmt::format("could use `{}` of block {} after that block exits", barrier.name, block.id));
  }
}

void Mbarriers::exit(Block& block, const Clock& known) {
  std::erase_if(barriers_, [&](const auto& entry) {
    const Barrier& barrier = entry.second;
    if (barrier.block != &block) return false;
    test_idle(barrier, known.seen);
    block.async->set_barrier(barrier.address, false);
    return true;
  });
}

}  // namespace safecuda::emulator
