#include "emulator/nvidia/machine.h"

#include <algorithm>
#include <cstring>

#include "ir/nvidia/abi.h"
#include "target/target.h"

namespace safecuda::emulator {
namespace {

using ir::Bits;

constexpr int kRegisterStep = 8;
constexpr int kMinRegisters = 24;
constexpr int kMaxRegisters = 256;

Members performers_of(const Thread& thread, ir::Instruction instruction) {
  const ir::Performer performer = ir::performer_of(instruction);
  const int64_t size = performer == ir::Performer::Thread ? 1
                       : performer == ir::Performer::Warp ? kWarpSize
                                                          : kWarpgroupSize;
  return {thread.id / size * size, size};
}

// The step's last operands, or its results, lie one after another in these bytes.
void gather(const Step& step, size_t count, int size, std::byte* to) {
  for (const Register value : std::span(step.op.operands).last(count)) {
    std::memcpy(std::exchange(to, to + size), &step.thread.registers[value], size);
  }
}
void scatter(const Step& step, size_t count, ir::Type type, const std::byte* from) {
  for (size_t i = 0; i < count; i++) {
    step.thread.registers[step.op.results + i] = read_element(from + i * ir::size_of(type), type);
  }
}

void pack(const Step& step) {
  std::array<std::byte, 4> word{};
  std::byte* next = word.data();
  for (size_t i = 0; i < step.op.operands.size(); i++) {
    const int size = ir::size_of(step.op.types[i]);
    std::memcpy(std::exchange(next, next + size), &step.thread.registers[step.op.operands[i]], size);
  }
  scatter(step, 1, ir::Type::U32, word.data());
}

void unpack(const Step& step) {
  std::array<std::byte, 4> word{};
  gather(step, 1, word.size(), word.data());
  scatter(step, word.size() / ir::size_of(step.info().element), step.info().element, word.data());
}

void rewind(const Step& step) {
  for (Thread& thread : step.threads()) thread.position--;
}

}  // namespace

Agent Device::stream(const Block& block, StreamKind kind, int64_t index) {
  return streams_.try_emplace({block.order.first_agent, kind, index}, first_stream() + streams_.size())
      .first->second;
}

bool Device::has_moved_on(const Block& block, int thread, Time time, const Times& seen) const {
  const auto covers = [&](StreamKind kind, int index) {
    const auto found = streams_.find({block.order.first_agent, kind, index});
    return found != streams_.end() && seen.covers(found->second, time);
  };
  return covers(StreamKind::Wgmmas, thread / kWarpSize) || covers(StreamKind::Copies, thread);
}

Block* Device::peer(const Step& step, int64_t rank) {
  if (!expect(step, rank >= 0 && rank < plan.cluster_size, "names block {} of a cluster of {}", rank,
              plan.cluster_size))
    return nullptr;
  const int64_t id = step.block.id / plan.cluster_size * plan.cluster_size + rank;
  const auto found = std::ranges::find(resident_, id, &Block::id);
  const bool runs = found != resident_.end() && (*found)->unfinished > 0;
  return expect(step, runs, "touches block {}, which has exited", id) ? found->get() : nullptr;
}

void Device::report(const ir::Op& op, const Block& block, int thread, std::string_view rule) {
  faults.add({FaultKind::Misuse, op.span,
              fmt::format("`{}` {}", ir::name_of(op.info<ir::MachineInfo>().instruction), rule), block.id,
              thread});
}

bool Machine::execute(Block& block, Thread& thread, const Instruction& instruction) {
  const Members members = performers_of(thread, instruction.op->info<ir::MachineInfo>().instruction);
  if (members.size > 1 && !Collectives::meet(block, thread, instruction, members)) return false;
  if (!perform({block, thread, instruction, device_.program.machine_ops[instruction.index], members}))
    return false;
  if (members.size > 1) Collectives::wake(block, members);
  return members.size == 1;
}

// False if the performers sleep.
bool Machine::perform(const Step& step) {
  using enum ir::Instruction;
  const ir::Instruction instruction = step.info().instruction;
  switch (instruction) {
    case Pack: pack(step); break;
    case Unpack: unpack(step); break;
    case LoadWide:
    case StoreWide: move_wide(step, instruction == StoreWide); break;
    case LoadMatrix:
    case StoreMatrix: cores_.move_matrices(step, instruction == StoreMatrix); break;
    case MmaSync: cores_.multiply(step); break;
    case Misalignment: {
      const auto buffer =
          device_.memory.space_of(device_.program.sites[step.op.access], step.block, step.thread);
      step.thread.registers[step.op.results] = reinterpret_cast<uintptr_t>(buffer.data()) % kChunkBytes;
      break;
    }
    case CopyAsync: engines_.copy(step); break;
    case CopyCommit: engines_.commit_copies(step); break;
    case CopyWait: engines_.wait_for_copies(step); break;
    case CopyArrive: engines_.arrive_after_copies(step); break;
    case BarrierInit: barriers_.init(step); break;
    case BarrierExpect: barriers_.expect_bytes(step); break;
    case BarrierArrive: barriers_.arrive(step); break;
    case BarrierArriveIn: barriers_.arrive_in(step); break;
    case BarrierWait:
      if (barriers_.wait(step)) break;
      rewind(step);
      return false;
    case FenceInit: barriers_.fence_inits(step); break;
    case FenceProxy: device_.order.pass_proxy_fence(step.block.order, step.thread.id); break;
    case FenceGlobal: device_.memory.pass_global_fence(step.block, step.thread, device_.order.tick()); break;
    case ClusterSync: device_.collectives.arrive(step.block, step.thread, step.instruction); return false;
    case Elect:
      // Not the first lane, on which nothing may count.
      for (Thread& lane : step.threads()) lane.registers[step.op.results] = lane.id % kWarpSize == 1 ? 1 : 0;
      break;
    case TensorLoad: engines_.load_box(step); break;
    case TensorStore: engines_.store_box(step); break;
    case TensorCommit: engines_.commit_stores(step); break;
    case TensorWaitRead:
    case TensorWait: engines_.wait_for_stores(step, instruction == TensorWaitRead); break;
    case Descriptor: cores_.describe(step); break;
    case WgmmaFence: cores_.fence(step); break;
    case Wgmma: cores_.multiply_async(step); break;
    case WgmmaCommit: cores_.commit(step); break;
    case WgmmaWait: cores_.wait(step); break;
    case RaiseRegisters:
    case LowerRegisters: return set_registers(step, instruction == RaiseRegisters);
    case NamedArrive:
    case NamedSync: return arrive_by_name(step, instruction == NamedSync);
  }
  return true;
}

void Machine::move_wide(const Step& step, bool stores) {
  const Site& site = device_.program.sites[step.op.access];
  const ir::Type type = site.array->element;
  std::array<std::byte, kChunkBytes> bytes{};
  const bool happens = step.thread.registers[site.guard] != 0;
  if (const int64_t address = happens ? device_.locate(step, step.op.access, site.size, site.size) : -1;
      address >= 0) {
    device_.memory.record(step.op.access, address, site.size, step.block, step.thread);
    std::byte* const place = device_.memory.space_of(site, step.block, step.thread).data() + address;
    std::memcpy(bytes.data(), place, site.size);
    if (stores) gather(step, step.info().count, ir::size_of(type), place);
    if (std::memcmp(bytes.data(), place, site.size) != 0) device_.memory.count_change();
  }
  if (!stores) scatter(step, step.info().count, type, bytes.data());
}

bool Machine::arrive_by_name(const Step& step, bool waits) {
  const auto id = static_cast<int64_t>(step.operand(0));
  const int count = step.info().count;
  device_.expect(step, id < ir::kNamedBarriers && id >= ir::kNamedBarriers - device_.plan.reserved_barriers,
                 "uses barrier {}, which the plan does not reserve", id);
  device_.expect(step,
                 std::ranges::all_of(step.threads(),
                                     [&](const Thread& lane) {
                                       return lane.registers[step.op.operands[0]] == step.operand(0);
                                     }),
                 "names different barriers within a warp");
  NamedBarrier& barrier = resources_[step.block.id].named_barriers[id];
  const Agent stream = device_.stream(step.block, StreamKind::NamedBarrier, id);
  if (barrier.warps.empty()) barrier.count = count;
  device_.expect(step, barrier.count == count, "counts {} threads at barrier {}, where others count {}",
                 count, id, barrier.count);
  device_.expect(step,
                 std::ranges::count(barrier.warps, step.members.first) == 0 &&
                     (barrier.ended == 0 || step.clock().seen.covers(stream, barrier.ended)),
                 "could reach barrier {} again before its last use has ended", id);
  barrier.warps.push_back(step.members.first);
  device_.order.release(step.block.order, static_cast<int>(step.members.first), kWarpSize, barrier.arrivals);
  if (waits) {
    device_.collectives.sleep(step.block, step.members, step.instruction, barrier.end, [&barrier, id] {
      return fmt::format("barrier {}, which {} of its {} threads have reached", id,
                         barrier.warps.size() * kWarpSize, barrier.count);
    });
  }
  if (std::ssize(barrier.warps) * kWarpSize < barrier.count) return !waits;
  barrier.warps.clear();
  barrier.ended = device_.order.now();
  barrier.arrivals.add(stream, device_.order.tick());
  for (const Condition::Sleeper& sleeper : barrier.end.sleepers) {
    Order::acquire(step.block.order, static_cast<int>(sleeper.threads.first), kWarpSize, barrier.arrivals);
  }
  device_.collectives.notify(barrier.end);
  return !waits;
}

bool Machine::set_registers(const Step& step, bool raises) {
  const ir::Plan& plan = device_.plan;
  const int at_entry =
      std::min(plan.max_registers.value_or(kMaxRegistersPerThread), kRegistersPerBlock / plan.threads) /
      kRegisterStep * kRegisterStep;
  Resources& resources = resources_[step.block.id];
  Allotment& held = resources.allotments.try_emplace(step.members.first, Allotment{at_entry}).first->second;
  const int count = step.info().count;
  if (!device_.expect(step, count >= kMinRegisters && count <= kMaxRegisters && count % kRegisterStep == 0,
                      "asks for {} registers, which is not a multiple of 8 from 24 to 256", count) ||
      !device_.expect(step, raises ? count >= held.registers : count <= held.registers,
                      "goes from {} registers to {}", held.registers, count)) {
    return true;
  }
  const auto follows_all = [&](const Thread& later) {
    return std::ranges::all_of(step.threads(), [&](const Thread& earlier) {
      return step.block.order.precedes(held.changed, earlier.id, later.id);
    });
  };
  device_.expect(step, std::ranges::all_of(step.threads(), follows_all),
                 "follows another with no barrier of the warpgroup between");
  if (count - held.registers > resources.free_registers) {
    rewind(step);
    device_.collectives.sleep(step.block, step.members, step.instruction, resources.more_registers,
                              [&resources, &held, count] {
                                return fmt::format("{} more registers a thread, where {} are free",
                                                   count - held.registers, resources.free_registers);
                              });
    return false;
  }
  resources.free_registers += held.registers - count;
  held = {count, device_.order.tick()};
  device_.collectives.notify(resources.more_registers);
  return true;
}

void Machine::exit(Block& block) {
  if (!block.async) return;
  Signal all;
  device_.order.release(block.order, 0, device_.plan.threads, all);
  barriers_.exit(block, all.clock());
  engines_.exit(block, all.clock());
  cores_.exit(block);
  resources_.erase(block.id);
}

}  // namespace safecuda::emulator
