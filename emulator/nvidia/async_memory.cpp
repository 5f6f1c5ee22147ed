#include "emulator/nvidia/async_memory.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "ir/nvidia/machine.h"

namespace safecuda::emulator::nvidia {
namespace {

constexpr int kMbarrierShift = std::countr_zero(unsigned{kMbarrierBytes});
constexpr std::string_view kNoFence = "no `fence_proxy`";
constexpr std::string_view kNoWait = "no wait for that";

// A wgmma's accesses have the site of a Descriptor.
bool uses_async_proxy(const ir::Op& op) {
  using enum ir::Instruction;
  if (op.kind != ir::OpKind::Machine) return false;
  const ir::Instruction instruction = op.info<ir::MachineInfo>().instruction;
  return instruction == TensorLoad || instruction == TensorStore || instruction == Wgmma ||
         instruction == Descriptor;
}

bool is_covered(const AsyncStamp& stamp, const Times& times) {
  for (int i = 0; i < stamp.streams; i++) {
    if (!times.covers(stamp.agent + i, stamp.time)) return false;
  }
  return true;
}

// Of cells of 2^shift bytes, those that hold any of these bytes.
template <typename Cell>
std::span<Cell> cells_at(std::vector<Cell>& cells, int shift, int64_t address, int bytes) {
  return {cells.data() + (address >> shift), cells.data() + ((address + bytes - 1) >> shift) + 1};
}

std::string shared_place(const Site& site, int64_t address, const Block& target, const Thread& thread) {
  return fmt::format("`{}`, at byte {} of its storage in block {},", site.array->name,
                     address - thread.registers[site.base], target.id);
}

std::string global_place(const Site& site, int64_t address) {
  return fmt::format("byte {} of `{}`", address, site.array->name);
}

}  // namespace

AsyncMemory::AsyncShadow& AsyncMemory::shadow_of(const Block& block) {
  while (shadows_.size() <= block.seat) {
    shadows_.emplace_back().cells.resize((run_.plan.shared_bytes >> cell_shift_) + 1);
    shadows_.back().barriers.resize(run_.plan.shared_bytes / kMbarrierBytes + 1);
  }
  return shadows_[block.seat];
}

void AsyncMemory::report(const Site& site, const std::string& place, const ir::Op& earlier,
                         std::string_view who, std::string_view missing, const Thread& thread) {
  const std::string first = run_.bytecode.name_of(earlier).append(who);
  run_.faults.add({FaultKind::Race,
                   site.op->span,
                   fmt::format("{} is {} by {} after {} has touched it, with {} between", place,
                               verb_of(site), run_.bytecode.name_of(*site.op), first, missing),
                   thread.block(),
                   thread.id,
                   {{earlier.span, fmt::format("{} touches it here", first)}}});
}

void AsyncMemory::test_finished(const Site& site, int64_t address, int bytes, const Clock& clock,
                                const Block& target, const Thread& thread) {
  AsyncShadow& shadow = shadow_of(target);
  if (std::ranges::count(cells_at(shadow.barriers, kMbarrierShift, address, bytes), 1) != 0) {
    run_.faults.add(FaultKind::Misuse, *site.op, thread, [&] {
      return fmt::format("`{}` is {} while it holds an mbarrier", element_of(site, thread), verb_of(site));
    });
  }
  const bool needs_fence = uses_async_proxy(*site.op);
  const auto test = [&](const AsyncStamp& earlier) {
    if (earlier.time < target.order.started || run_.faults.has(FaultKind::Race)) return;
    if (is_covered(earlier, needs_fence && !uses_async_proxy(*earlier.op) ? clock.fenced : clock.seen))
      return;
    report(site, shared_place(site, address, target, thread), *earlier.op, "",
           is_covered(earlier, clock.seen) ? kNoFence : kNoWait, thread);
  };
  for (const Cell& cell : cells_at(shadow.cells, cell_shift_, address, bytes)) {
    test(cell.write);
    if (site.writes()) std::ranges::for_each(cell.reads, test);
  }
}

void AsyncMemory::test_ordinary_accesses(const AsyncAccess& access, Block& target, int64_t address,
                                         int bytes) {
  const Site& site = run_.bytecode.sites[access.site];
  const bool needs_fence = uses_async_proxy(*access.stamp.op);
  const auto covers = [&](const Times& times, Stamp earlier) {
    return earlier.time < target.order.started ||
           times.covers(target.order.first_agent + earlier.thread(), earlier.time);
  };
  target.shadow->for_each_conflict(address, bytes, site.kind, [&](Stamp earlier, int64_t place) {
    const auto is_seen = [&] {
      return (target.id == access.thread.block() && earlier.thread() == access.thread.id) ||
             covers(access.clock.seen, earlier);
    };
    if ((needs_fence ? covers(access.clock.fenced, earlier) : is_seen()) || run_.faults.has(FaultKind::Race))
      return;
    report(site, shared_place(site, place, target, access.thread), *run_.bytecode.sites[earlier.site()].op,
           fmt::format(" in thread {}", earlier.thread()), is_seen() ? kNoFence : "no barrier",
           access.thread);
  });
}

void AsyncMemory::record(const AsyncAccess& access, Block& target, int64_t address, int bytes) {
  const Site& site = run_.bytecode.sites[access.site];
  run_.memory.track_shared_writes(site, address, bytes, target, access.thread);
  test_ordinary_accesses(access, target, address, bytes);
  test_finished(site, address, bytes, access.clock, target, access.thread);
  for (Cell& cell : cells_at(shadow_of(target).cells, cell_shift_, address, bytes)) {
    std::erase_if(cell.reads,
                  [&](const auto& read) { return site.writes() || read.agent == access.stamp.agent; });
    (site.writes() ? cell.write : cell.reads.emplace_back()) = access.stamp;
  }
  if (!site.writes()) return;
  target.shadow->forget(address, bytes);
  run_.memory.count_change();
}

void AsyncMemory::test_untouched(const Site& site, int64_t address, int bytes, Time issued,
                                 const Thread& thread) {
  run_.memory.shadow_of(site)->for_each_conflict(address, bytes, site.kind, [&](Stamp other, int64_t) {
    if (other.time < issued || run_.faults.has(FaultKind::Race)) return;
    report(run_.bytecode.sites[other.site()], global_place(site, address), *site.op, "", kNoWait, thread);
  });
}

void AsyncMemory::test_global_proxy(const Site& site, int64_t address, int bytes, const Block& block,
                                    const Thread& thread) {
  std::optional<Shadow>& shadow = run_.memory.shadow_of(site);
  if (!shadow || !uses_async_proxy(*site.op)) return;
  shadow->for_each_conflict(address, bytes, AccessKind::Read, [&](Stamp write, int64_t) {
    const ir::Op& op = *run_.bytecode.sites[write.site()].op;
    const auto fence = global_fences_.find({block.id, write.thread()});
    const bool is_fenced =
        fence != global_fences_.end() && write.time >= block.order.started && write.time < fence->second;
    if (is_fenced || uses_async_proxy(op) || run_.faults.has(FaultKind::Race)) return;
    report(site, global_place(site, address), op, "", "no proxy fence for global memory", thread);
  });
}

}  // namespace safecuda::emulator::nvidia
