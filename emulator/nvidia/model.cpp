#include "emulator/nvidia/model.h"

#include <algorithm>
#include <cstring>

#include "target/target.h"

namespace safecuda::emulator::nvidia {
namespace {

using ir::Bits;

Members performers_of(const Thread& thread, ir::Instruction instruction) {
  const ir::Performer performer = ir::performer_of(instruction);
  const int64_t size = performer == ir::Performer::Thread ? 1
                       : performer == ir::Performer::Warp ? kWarpSize
                                                          : kWarpgroupSize;
  return {thread.id / size * size, size};
}

// The step's values, or its results, lie one after another in these bytes.
void gather(const Step& step, std::byte* to) {
  for (size_t i = 0; i < step.op.values.size(); i++) {
    const int size = ir::size_of(step.op.types[i]);
    std::memcpy(std::exchange(to, to + size), &step.thread.registers[step.op.values[i]], size);
  }
}

void scatter(const Step& step, size_t count, ir::Type type, const std::byte* from) {
  for (size_t i = 0; i < count; i++) {
    step.thread.registers[step.op.results + i] = read_element(from + i * ir::size_of(type), type);
  }
}

void repack(const Step& step, ir::Type type) {
  std::array<std::byte, 4> word{};
  gather(step, word.data());
  scatter(step, word.size() / ir::size_of(type), type, word.data());
}

}  // namespace

Agent Chip::stream(const Block& block, StreamKind kind, int64_t index) {
  return streams_.try_emplace({block.order.first_agent, kind, index}, first_stream() + streams_.size())
      .first->second;
}

bool Chip::has_moved_on(const Block& block, int thread, Time time, const Times& seen) const {
  const auto covers = [&](StreamKind kind, int index) {
    const auto found = streams_.find({block.order.first_agent, kind, index});
    return found != streams_.end() && seen.covers(found->second, time);
  };
  return covers(StreamKind::Wgmmas, thread / kWarpSize) || covers(StreamKind::Copies, thread);
}

Block* Chip::peer(const Step& step, int64_t rank) {
  if (!expect(step, rank >= 0 && rank < run.plan.cluster_size, "names block {} of a cluster of {}", rank,
              run.plan.cluster_size))
    return nullptr;
  const int64_t id = step.block.id / run.plan.cluster_size * run.plan.cluster_size + rank;
  const auto found = std::ranges::find(run.resident, id, &Block::id);
  const bool runs = found != run.resident.end() && (*found)->unfinished > 0;
  return expect(step, runs, "touches block {}, which has exited", id) ? found->get() : nullptr;
}

void Chip::report(const ir::Op& op, const Block& block, int thread, std::string_view rule) {
  run.faults.add({FaultKind::Misuse, op.span,
                  fmt::format("`{}` {}", ir::name_of(op.info<ir::MachineInfo>().instruction), rule), block.id,
                  thread});
}

bool MachineModel::execute(Block& block, Thread& thread, const Instruction& instruction) {
  const Members members = performers_of(thread, instruction.op->info<ir::MachineInfo>().instruction);
  if (members.size > 1 && !Collectives::meet(block, thread, instruction, members)) return false;
  if (!perform({block, thread, instruction, chip_.code.ops[instruction.index], members})) return false;
  if (members.size > 1) Collectives::wake(block, members);
  return members.size == 1;
}

// False if the performers sleep.
bool MachineModel::perform(const Step& step) {
  using enum ir::Instruction;
  const ir::Instruction instruction = step.info().instruction;
  switch (instruction) {
    case Pack: repack(step, ir::Type::U32); break;
    case Unpack: repack(step, step.info().element); break;
    case LoadWide:
    case StoreWide:
    case AtomicWide: move_wide(step, instruction != LoadWide); break;
    case LoadMatrix:
    case StoreMatrix: move_matrices(chip_, step, instruction == StoreMatrix); break;
    case MmaSync: tensor_core_.multiply(step); break;
    case Misalignment: {
      const auto buffer = chip_.run.memory.space_of(chip_.site(step.op.access), step.block, step.thread);
      step.thread.registers[step.op.results] = reinterpret_cast<uintptr_t>(buffer.data()) % kChunkBytes;
      break;
    }
    case CopyAsync: engines_.copy(step); break;
    case CopyCommit: engines_.commit(step, StreamKind::Copies); break;
    case CopyWait: engines_.wait(step, StreamKind::Copies); break;
    case CopyArrive: engines_.arrive_after_copies(step); break;
    case BarrierInit: barriers_.init(step); break;
    case BarrierExpect: barriers_.expect_bytes(step); break;
    case BarrierArrive: barriers_.arrive(step, &step.block); break;
    case BarrierArriveIn: barriers_.arrive(step, chip_.peer(step, step.number())); break;
    case BarrierWait: return barriers_.wait(step);
    case FenceInit: barriers_.fence_inits(step); break;
    case FenceProxy: chip_.run.order.pass_proxy_fence(step.block.order, step.thread.id); break;
    case FenceGlobal: chip_.async.pass_global_fence(step.thread); break;
    case ClusterSync: break;  // The decoder has made it a barrier of the core's.
    case KeepOrder: break;
    case Elect:
      // Not the first lane, on which nothing may count.
      for (Thread& lane : step.threads()) lane.registers[step.op.results] = lane.id % kWarpSize == 1 ? 1 : 0;
      break;
    case TensorLoad: engines_.load_box(step); break;
    case TensorStore: engines_.store_box(step); break;
    case TensorCommit: engines_.commit(step, StreamKind::StoreReads); break;
    case TensorWaitRead:
    case TensorWait: engines_.wait(step, StreamKind::StoreReads); break;
    case Descriptor: wgmmas_.describe(step); break;
    case WgmmaFence: wgmmas_.fence(step); break;
    case Wgmma: wgmmas_.multiply_async(step); break;
    case WgmmaCommit: wgmmas_.commit(step); break;
    case WgmmaWait: wgmmas_.wait(step); break;
    case RaiseRegisters:
    case LowerRegisters: return set_registers(step, instruction == RaiseRegisters);
    case NamedArrive:
    case NamedSync: return arrive_by_name(step, instruction == NamedSync);
  }
  return true;
}

void MachineModel::move_wide(const Step& step, bool stores) {
  const Site& site = chip_.site(step.op.access);
  std::array<std::byte, kChunkBytes> bytes{};
  const int64_t address =
      step.read(site.guard) != 0 ? chip_.locate(step, step.op.access, site.size, site.size) : -1;
  if (address >= 0) {
    chip_.run.memory.record(step.op.access, address, site.size, step.block, step.thread);
    std::byte* const place = chip_.run.memory.space_of(site, step.block, step.thread).data() + address;
    std::memcpy(bytes.data(), place, site.size);
    if (stores) {
      decltype(bytes) given{};
      gather(step, given.data());
      write_elements(site, given.data(), place, site.size);
    }
    if (std::memcmp(bytes.data(), place, site.size) != 0) chip_.run.memory.count_change();
  }
  if (!stores) scatter(step, step.info().count, site.array->element, bytes.data());
}

bool MachineModel::arrive_by_name(const Step& step, bool waits) {
  const int64_t id = step.number();
  const int count = step.info().count;
  chip_.expect(step, id < kNamedBarriers && id >= kNamedBarriers - chip_.run.plan.reserved_barriers,
               "uses barrier {}, which the plan does not reserve", id);
  chip_.expect(step, step.is_uniform(step.op.number), "names different barriers within a warp");
  NamedBarrier& barrier = resources_[step.block.id].named_barriers[id];
  const Agent stream = chip_.stream(step.block, StreamKind::NamedBarrier, id);
  if (barrier.warps.empty()) barrier.count = count;
  chip_.expect(step, barrier.count == count, "counts {} threads at barrier {}, where others count {}", count,
               id, barrier.count);
  chip_.expect(step,
               std::ranges::count(barrier.warps, step.members.first) == 0 &&
                   (barrier.ended == 0 || step.clock().seen.covers(stream, barrier.ended)),
               "could reach barrier {} again before its last use has ended", id);
  barrier.warps.push_back(step.members.first);
  chip_.run.order.release(step.block.order, static_cast<int>(step.members.first), kWarpSize,
                          barrier.arrivals);
  if (waits) {
    chip_.run.collectives.sleep(step.block, step.members, step.instruction, barrier.end, [&barrier, id] {
      return fmt::format("barrier {}, which {} of its {} threads have reached", id,
                         barrier.warps.size() * kWarpSize, barrier.count);
    });
  }
  if (std::ssize(barrier.warps) * kWarpSize < barrier.count) return !waits;
  barrier.warps.clear();
  barrier.ended = chip_.run.order.now();
  barrier.arrivals.add(stream, chip_.run.order.tick());
  for (const Condition::Sleeper& sleeper : barrier.end.sleepers) {
    Order::acquire(step.block.order, static_cast<int>(sleeper.threads.first), kWarpSize, barrier.arrivals);
  }
  chip_.run.collectives.notify(barrier.end);
  return !waits;
}

bool MachineModel::set_registers(const Step& step, bool raises) {
  const int at_entry = launch_registers(chip_.run.plan.threads, chip_.run.plan.max_registers);
  Resources& resources = resources_[step.block.id];
  Allotment& held = resources.allotments.try_emplace(step.members.first, Allotment{at_entry}).first->second;
  const int count = step.info().count;
  if (!chip_.expect(step, is_movable_register_count(count),
                    "asks for {} registers, which is not a multiple of 8 from 24 to 256", count) ||
      !chip_.expect(step, raises ? count >= held.registers : count <= held.registers,
                    "goes from {} registers to {}", held.registers, count)) {
    return true;
  }
  const auto follows_all = [&](const Thread& later) {
    return std::ranges::all_of(step.threads(), [&](const Thread& earlier) {
      return step.block.order.precedes(held.changed, earlier.id, later.id);
    });
  };
  chip_.expect(step, std::ranges::all_of(step.threads(), follows_all),
               "follows another with no barrier of the warpgroup between");
  if (count - held.registers > resources.free_registers) {
    chip_.run.collectives.sleep(step.block, step.members, step.instruction, resources.more_registers,
                                [&resources, &held, count] {
                                  return fmt::format("{} more registers a thread, where {} are free",
                                                     count - held.registers, resources.free_registers);
                                });
    return false;
  }
  resources.free_registers += held.registers - count;
  held = {count, chip_.run.order.tick()};
  chip_.run.collectives.notify(resources.more_registers);
  return true;
}

void MachineModel::exit(Block& block) {
  if (!chip_.run.bytecode.sync.has_signals) return;
  Signal all;
  chip_.run.order.release(block.order, 0, chip_.run.plan.threads, all);
  barriers_.exit(block, all.clock().seen);
  engines_.exit(block, all.clock().seen);
  wgmmas_.exit(block);
  resources_.erase(block.id);
}

}  // namespace safecuda::emulator::nvidia
