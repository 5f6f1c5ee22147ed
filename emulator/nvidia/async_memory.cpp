#include "emulator/nvidia/async_memory.h"

#include <fmt/format.h>

#include <bit>

#include "ir/nvidia/machine.h"

namespace safecuda::emulator::nvidia {
namespace {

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

std::string shared_place(const Site& site, int64_t address, const Block& target, const Thread& thread) {
  return fmt::format("`{}`, at byte {} of its storage in block {},", site.array->name,
                     address - thread.registers[site.base], target.id);
}

std::string global_place(const Site& site, int64_t address) {
  return fmt::format("byte {} of `{}`", address, site.array->name);
}

}  // namespace

AsyncShadow& AsyncMemory::shadow_of(const Block& block) {
  while (shadows_.size() <= block.seat)
    shadows_.emplace_back(run_.plan.shared_bytes, std::countr_zero(static_cast<unsigned>(cell_bytes_)));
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
  const AsyncShadow& shadow = shadow_of(target);
  if (shadow.holds_barrier(address, bytes)) {
    run_.faults.add(FaultKind::Misuse, *site.op, thread, [&] {
      return fmt::format("`{}` is {} while it holds an mbarrier", element_of(site, thread), verb_of(site));
    });
  }
  const bool needs_fence = uses_async_proxy(*site.op);
  const AsyncStamp* const other =
      shadow.find(address, bytes, site.writes(), target.order.started, [&](const AsyncStamp& earlier) {
        return earlier.is_covered_by(needs_fence && !uses_async_proxy(*earlier.op) ? clock.fenced
                                                                                   : clock.seen);
      });
  if (other == nullptr || run_.faults.has(FaultKind::Race)) return;
  report(site, shared_place(site, address, target, thread), *other->op, "",
         other->is_covered_by(clock.seen) ? kNoFence : kNoWait, thread);
}

void AsyncMemory::test_ordinary_accesses(const AsyncAccess& access, Block& target, int64_t address,
                                         int bytes) {
  const Site& site = run_.bytecode.sites[access.site];
  const int shift = run_.memory.shared_cell_shift();
  const bool needs_fence = uses_async_proxy(*access.stamp.op);
  const auto covers = [&](const Times& times, Stamp earlier) {
    return earlier.time < target.order.started ||
           times.covers(target.order.first_agent + earlier.thread(), earlier.time);
  };
  const auto is_seen = [&](Stamp earlier) {
    return (target.id == access.thread.block() && earlier.thread() == access.thread.id) ||
           covers(access.clock.seen, earlier);
  };
  for (int64_t cell = address >> shift; cell << shift < address + bytes; cell++) {
    const std::optional<Stamp> other = target.shadow->find_conflict(cell, site.kind, [&](Stamp earlier) {
      return needs_fence ? covers(access.clock.fenced, earlier) : is_seen(earlier);
    });
    if (!other || run_.faults.has(FaultKind::Race)) continue;
    report(site, shared_place(site, cell << shift, target, access.thread),
           *run_.bytecode.sites[other->site()].op, fmt::format(" in thread {}", other->thread()),
           is_seen(*other) ? kNoFence : "no barrier", access.thread);
  }
}

void AsyncMemory::record(const AsyncAccess& access, Block& target, int64_t address, int bytes) {
  const Site& site = run_.bytecode.sites[access.site];
  run_.memory.track_shared_writes(site, address, bytes, target, access.thread);
  test_ordinary_accesses(access, target, address, bytes);
  test_finished(site, address, bytes, access.clock, target, access.thread);
  shadow_of(target).record(address, bytes, site.writes(), access.stamp);
  if (!site.writes()) return;
  const int shift = run_.memory.shared_cell_shift();
  target.shadow->forget(address >> shift, bytes >> shift);
  run_.memory.count_change();
}

void AsyncMemory::test_untouched(const Site& site, int64_t address, int bytes, Time issued,
                                 const Thread& thread) {
  Memory::Buffer& buffer = run_.memory.buffer_of(site);
  for (int64_t cell = address >> buffer.cell_shift; cell << buffer.cell_shift < address + bytes; cell++) {
    const auto other =
        buffer.shadow->find_conflict(cell, site.kind, [&](Stamp stamp) { return stamp.time < issued; });
    if (!other || run_.faults.has(FaultKind::Race)) continue;
    report(run_.bytecode.sites[other->site()], global_place(site, address), *site.op, "", kNoWait, thread);
  }
}

void AsyncMemory::test_global_proxy(const Site& site, int64_t address, int bytes, const Block& block,
                                    const Thread& thread) {
  Memory::Buffer& buffer = run_.memory.buffer_of(site);
  if (!buffer.shadow || !uses_async_proxy(*site.op)) return;
  const auto is_fenced = [&](Stamp stamp) {
    const auto fence = global_fences_.find({block.id, stamp.thread()});
    return uses_async_proxy(*run_.bytecode.sites[stamp.site()].op) ||
           (fence != global_fences_.end() && stamp.time >= block.order.started && stamp.time < fence->second);
  };
  for (int64_t cell = address >> buffer.cell_shift; cell << buffer.cell_shift < address + bytes; cell++) {
    const auto other = buffer.shadow->find_conflict(cell, AccessKind::Read, is_fenced);
    if (!other || run_.faults.has(FaultKind::Race)) continue;
    report(site, global_place(site, address), *run_.bytecode.sites[other->site()].op, "",
           "no proxy fence for global memory", thread);
  }
}

}  // namespace safecuda::emulator::nvidia
