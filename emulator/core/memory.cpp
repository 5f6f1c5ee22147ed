#include "emulator/core/memory.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "emulator/core/run.h"
#include "ir/effects.h"

namespace safecuda::emulator {
namespace {

using ir::Bits;

template <typename Host>
Bits read_as(const std::byte* place) {
  Host value{};
  std::memcpy(&value, place, sizeof value);
  return static_cast<Bits>(value);
}

void narrow_cells(int& shift, uintptr_t multiple) { shift = std::min(shift, std::countr_zero(multiple)); }

bool uses_old_value(const Site& site) {
  if (site.kind != AccessKind::AtomicWrite) return site.kind != AccessKind::Write;
  const ir::AtomicKind atomic = atomic_kind_of(*site.op);
  return atomic != ir::AtomicKind::Store && atomic != ir::AtomicKind::Exchange;
}

std::string threads_named(const Site& site, int first) {
  if (site.threads == 1) return fmt::format("thread {}", first);
  return fmt::format("any of threads {} to {}", first, first + site.threads - 1);
}

// "a[2][3]", with the coordinates or with the extents.
std::string subscripted(const Site& site, const Thread& thread, Register Site::Dimension::* part) {
  std::string text = site.array->name;
  for (const Site::Dimension& dimension : site.dimensions) {
    text += fmt::format("[{}]", static_cast<int64_t>(thread.registers[dimension.*part]));
  }
  return text;
}

// The element's place in a space of that many bytes, or -1 if it is outside its array, storage or space.
int64_t address_of(const Site& site, const Bits* registers, int bytes, size_t space_bytes) {
  Bits offset = site.array->offset + registers[site.part];
  for (const auto& [coordinate, extent, stride] : site.dimensions) {
    if (registers[coordinate] >= registers[extent]) return -1;
    offset += registers[coordinate] * registers[stride];
  }
  const auto fits = [&](Bits start, Bits room) { return start < room && start + bytes <= room; };
  const Bits address = registers[site.base] + offset;
  return fits(offset, site.storage_bytes) && fits(address, space_bytes) ? static_cast<int64_t>(address) : -1;
}

}  // namespace

std::string element_of(const Site& site, const Thread& thread) {
  return subscripted(site, thread, &Site::Dimension::coordinate);
}

std::string_view verb_of(const Site& site) {
  constexpr std::array kVerbs = {"written", "read", "read atomically", "written atomically"};
  return kVerbs.at(static_cast<size_t>(site.kind));
}

void write_elements(const Site& site, const std::byte* from, std::byte* to, int bytes) {
  const ir::Type type = site.array->element;
  if (site.combine == nullptr) std::copy_n(from, bytes, to);
  for (int at = 0; site.combine != nullptr && at < bytes; at += ir::size_of(type)) {
    const Bits next = site.combine(read_element(to + at, type), read_element(from + at, type), 0);
    std::memcpy(to + at, &next, ir::size_of(type));
  }
}

Bits read_element(const std::byte* place, ir::Type type) {
  const int size = ir::size_of(type);
  if (size == 4) return type == ir::Type::I32 ? read_as<int32_t>(place) : read_as<uint32_t>(place);
  if (size == 8) return read_as<uint64_t>(place);
  if (size == 2) return type == ir::Type::I16 ? read_as<int16_t>(place) : read_as<uint16_t>(place);
  if (type == ir::Type::Bool) return read_as<uint8_t>(place) != 0 ? 1 : 0;
  return type == ir::Type::I8 ? read_as<int8_t>(place) : read_as<uint8_t>(place);
}

Memory::Memory(Run& run) : run_(run), state_(run.plan.state_bytes) {
  if (run.bytecode.sites.size() > Stamp::kMaxSites) {
    throw LaunchError(
        fmt::format("the CPU device can run a kernel of at most {} accesses", Stamp::kMaxSites));
  }
  for (const ir::BoundArgument& argument : run.launch.arguments) {
    Buffer& buffer = buffers_.emplace_back();
    buffer.bytes = {static_cast<std::byte*>(argument.data), static_cast<size_t>(argument.bytes)};
    if (run.settings.written_flags) buffer.written = run.settings.written_flags(argument.data);
    narrow_cells(buffer.cell_shift, reinterpret_cast<uintptr_t>(argument.data));
  }
  buffers_.emplace_back().bytes = state_;
  for (const Site& site : run.bytecode.sites) {
    if (site.space == Space::Shared) narrow_cells(shared_cell_shift_, site.size);
    if (site.space == Space::Global) narrow_cells(buffers_[site.buffer].cell_shift, site.size);
  }
  for (const Site& site : run.bytecode.sites) {
    if (site.space == Space::Global && site.watched && site.writes())
      shadow_of(site).emplace(run.order, Space::Global, run.bytecode.sync, buffers_[site.buffer].cell_shift);
  }
}

void Memory::allocate_shared(Block& block) const {
  block.shared.resize(run_.plan.shared_bytes);
  block.shared_names.resize((run_.plan.shared_bytes >> shared_cell_shift_) + 1);
  block.shadow.emplace(run_.order, Space::Shared, run_.bytecode.sync, shared_cell_shift_);
  block.slot_shadow.emplace(run_.order, Space::Shared, run_.bytecode.sync, shared_cell_shift_);
}

std::span<std::byte> Memory::space_of(const Site& site, Block& block, Thread& thread) {
  if (site.space == Space::Global) return buffers_[site.buffer].bytes;
  if (site.space == Space::Shared) return block.shared;
  if (site.table.empty()) return thread.local;
  return std::as_writable_bytes(std::span(const_cast<char*>(site.table.data()), site.table.size()));
}

Bits Memory::access(Block& block, Thread& thread, uint32_t site_index) {
  const Site& site = run_.bytecode.sites[site_index];
  const Bits* const registers = thread.registers.data();
  if (registers[site.guard] == 0) return 0;
  const std::span<std::byte> space = space_of(site, block, thread);
  const int64_t address = address_of(site, registers, site.size, space.size());
  if (address < 0) {
    report_out_of_range(site, thread);
    return 0;
  }

  if (site.part != kZero && address % site.size != 0) {
    report_misplaced(site, site.size, fmt::format("aligned to {}", site.size), thread);
    return 0;
  }
  record(site_index, address, site.size, block, thread);

  std::byte* const place = space.data() + address;
  const Bits old = read_element(place, site.array->element);
  if (!site.writes()) return old;
  const Bits value = registers[site.values[0]];
  const Bits next = site.combine != nullptr ? site.combine(old, value, registers[site.values[1]]) : value;
  static_assert(std::endian::native == std::endian::little);
  std::memcpy(place, &next, site.size);
  changes_ += next != old ? 1 : 0;
  return old;
}

void Memory::record(uint32_t site_index, int64_t address, int bytes, Block& block, const Thread& thread) {
  const Site& site = run_.bytecode.sites[site_index];
  if (site.space == Space::Shared) {
    track_shared_writes(site, address, bytes, block, thread);
    watch_shared(site_index, address, bytes, block, thread);
    if (run_.bytecode.sync.has_signals) run_.machine->test_access(site, address, bytes, block, thread);
  } else if (site.space == Space::Global) {
    if (uint8_t* const written = buffers_[site.buffer].written) {
      if (uses_old_value(site) && std::memchr(written + address, 0, bytes) != nullptr)
        report_unwritten(site, thread);
      if (site.writes()) std::fill_n(written + address, bytes, 1);
    }
    watch_global(site_index, address, bytes, thread);
  }
}

void Memory::watch_global(uint32_t site_index, int64_t address, int bytes, const Thread& thread) {
  const Site& site = run_.bytecode.sites[site_index];
  if (auto& shadow = shadow_of(site)) watch(*shadow, site_index, address, bytes, site.kind, thread);
}

int64_t Memory::locate(uint32_t site_index, int bytes, int alignment, Block& block, Thread& thread) {
  const Site& site = run_.bytecode.sites[site_index];
  const Bits* const registers = thread.registers.data();
  const std::span<std::byte> space = space_of(site, block, thread);
  const int64_t address = address_of(site, registers, bytes, space.size());
  const int size = ir::size_of(site.array->element);
  const auto& [coordinate, extent, stride] = site.dimensions.back();
  if (address < 0 || registers[coordinate] + (bytes + size - 1) / size > registers[extent]) {
    report_out_of_range(site, thread);
    return -1;
  }
  const Bits origin = site.space == Space::Global  ? reinterpret_cast<uintptr_t>(space.data())
                      : site.space == Space::Local ? -registers[site.base]
                                                   : 0;
  const bool is_contiguous = bytes <= size || registers[stride] == static_cast<Bits>(size);
  if (is_contiguous && (origin + address) % alignment == 0) return address;
  report_misplaced(site, bytes, is_contiguous ? fmt::format("aligned to {}", alignment) : "contiguous",
                   thread);
  return -1;
}

// A ring orders the groups that hold a slot in turn, so to the rest of the block their accesses look atomic.
void Memory::watch_shared(uint32_t site_index, int64_t address, int bytes, Block& block,
                          const Thread& thread) {
  const Site& site = run_.bytecode.sites[site_index];
  AccessKind kind = site.kind;
  if (site.slot_use == SlotUse::Writable) {
    watch(*block.slot_shadow, site_index, address, bytes, kind, thread);
  } else if (site.slot_use == SlotUse::ReadOnly && site.writes()) {
    run_.faults.add(FaultKind::Race, *site.op, thread, [&] {
      return fmt::format("`{}` is written, but a consumer may only read its slot", element_of(site, thread));
    });
  }
  if (site.slot_use != SlotUse::None) kind = site.writes() ? AccessKind::AtomicWrite : AccessKind::AtomicRead;
  watch(*block.shadow, site_index, address, bytes, kind, thread);
}

void Memory::watch(Shadow& shadow, uint32_t site_index, int64_t address, int bytes, AccessKind kind,
                   const Thread& thread) {
  const Site& site = run_.bytecode.sites[site_index];
  if (!site.watched || run_.faults.has(FaultKind::Race)) return;
  const Stamp stamp =
      Stamp::of(run_.order.now(), site_index, static_cast<int>(thread.registers[site.first_thread]));
  if (const auto other = shadow.touch(address, bytes, kind, stamp)) report_race(site, *other, thread);
}

void Memory::track_shared_writes(const Site& site, int64_t address, int bytes, Block& target,
                                 const Thread& thread) {
  const uint64_t name = thread.registers[site.shared_name];
  for (int64_t cell = address >> shared_cell_shift_; cell < (address + bytes) >> shared_cell_shift_; cell++) {
    uint64_t& writer = target.shared_names[cell];
    if (writer == name) continue;
    // Lowering writes the zeros out. Before that, a cell gets its own when it is first touched.
    if (site.start == ir::Start::Zero) {
      std::fill_n(&target.shared[cell << shared_cell_shift_], 1 << shared_cell_shift_, std::byte{});
      writer = name;
    } else if (uses_old_value(site)) {
      report_unwritten(site, thread);
    }
    if (site.writes()) writer = name;
  }
}

void Memory::report_unwritten(const Site& site, const Thread& thread) {
  const FaultKind kind =
      site.start == ir::Start::Overwritten ? FaultKind::FalseFact : FaultKind::UnwrittenRead;
  run_.faults.add(kind, *site.op, thread, [&] {
    return fmt::format("`{}` is read, but nothing has written it", element_of(site, thread));
  });
}

void Memory::report_misplaced(const Site& site, int bytes, std::string_view need, const Thread& thread) {
  run_.faults.add(FaultKind::Misuse, *site.op, thread, [&] {
    return fmt::format("{} takes {} bytes from `{}`, which are not {}", run_.bytecode.name_of(*site.op),
                       bytes, element_of(site, thread), need);
  });
}

void Memory::report_out_of_range(const Site& site, const Thread& thread) {
  run_.faults.add(FaultKind::OutOfBounds, *site.op, thread, [&] {
    return fmt::format("`{}` is {}, outside the memory of `{}`", element_of(site, thread), verb_of(site),
                       subscripted(site, thread, &Site::Dimension::extent));
  });
}

void Memory::report_race(const Site& site, Stamp other, const Thread& thread) {
  const Site& earlier = run_.bytecode.sites[other.site()];
  const std::string first =
      fmt::format("{}{} by block {}, {}", verb_of(earlier),
                  earlier.array == site.array ? "" : fmt::format(" as `{}`", earlier.array->name),
                  run_.order.block_at(other.time), threads_named(earlier, other.thread()));
  run_.faults.add(
      {.kind = FaultKind::Race,
       .span = site.op->span,
       .message = fmt::format("`{}` is {} and {} by block {}, {}, with no barrier between",
                              element_of(site, thread), first, verb_of(site), thread.block(),
                              threads_named(site, static_cast<int>(thread.registers[site.first_thread]))),
       .block = thread.block(),
       .thread = thread.id,
       .notes = {{earlier.op->span, first}}});
}

}  // namespace safecuda::emulator
