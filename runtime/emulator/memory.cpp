#include "runtime/emulator/memory.h"

#include <fmt/format.h>

#include <bit>
#include <cstring>

#include "base/error.h"

namespace safecuda::runtime::emulator {
namespace {

using ir::Bits;

template <typename Host>
Bits read_as(const std::byte* place) {
  Host value{};
  std::memcpy(&value, place, sizeof value);
  return static_cast<Bits>(value);
}

Bits read(const std::byte* place, const Site& site) {
  const ir::Type type = site.array->element;
  if (site.size == 4) return type == ir::Type::I32 ? read_as<int32_t>(place) : read_as<uint32_t>(place);
  if (site.size == 8) return read_as<uint64_t>(place);
  if (site.size == 2) return type == ir::Type::I16 ? read_as<int16_t>(place) : read_as<uint16_t>(place);
  if (type == ir::Type::Bool) return read_as<uint8_t>(place) != 0 ? 1 : 0;
  return type == ir::Type::I8 ? read_as<int8_t>(place) : read_as<uint8_t>(place);
}

bool writes(const Site& site) { return site.touch == Touch::Write || site.touch == Touch::AtomicWrite; }

bool uses_old_value(const Site& site) {
  if (site.touch != Touch::AtomicWrite) return site.touch != Touch::Write;
  const ir::AtomicKind atomic = site.op->info<ir::AccessInfo>().atomic;
  return atomic != ir::AtomicKind::Store && atomic != ir::AtomicKind::Exchange;
}

std::string_view verb_of(const Site& site) {
  switch (site.touch) {
    case Touch::Write: return "written";
    case Touch::Read: return "read";
    case Touch::AtomicRead: return "read atomically";
    case Touch::AtomicWrite: return "written atomically";
  }
  return {};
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
int64_t address_of(const Site& site, const Bits* registers, size_t space_bytes) {
  Bits offset = site.array->offset;
  for (const auto& [coordinate, extent, stride] : site.dimensions) {
    if (registers[coordinate] >= registers[extent]) return -1;
    offset += registers[coordinate] * registers[stride];
  }
  const auto fits = [&](Bits start, Bits room) { return start < room && start + site.size <= room; };
  const Bits address = registers[site.base] + offset;
  return fits(offset, site.storage_bytes) && fits(address, space_bytes) ? static_cast<int64_t>(address) : -1;
}

}  // namespace

std::string element_of(const Site& site, const Thread& thread) {
  return subscripted(site, thread, &Site::Dimension::coordinate);
}

Memory::Memory(const ir::Plan& plan, const Program& program, const Launch& launch, const Order& order,
               FaultLog& faults)
    : plan_(plan), program_(program), order_(order), faults_(faults), state_(plan.state_bytes) {
  if (program.sites.size() > Stamp::kMaxSites) {
    throw LaunchError(
        fmt::format("the CPU device can run a kernel of at most {} accesses", Stamp::kMaxSites));
  }
  buffers_.resize(launch.arguments.size() + 1);
  for (size_t i = 0; i < launch.arguments.size(); i++) {
    const BoundArgument& argument = launch.arguments[i];
    buffers_[i].bytes = {static_cast<std::byte*>(argument.data), static_cast<size_t>(argument.bytes)};
    buffers_[i].written = argument.written;
  }
  buffers_.back().bytes = state_;
  for (const Site& site : program.sites) {
    if (site.space == Space::Local) continue;
    Buffer& buffer = buffers_[site.buffer];
    int& shift = site.space == Space::Shared ? shared_cell_shift_ : buffer.cell_shift;
    shift = std::min(shift, std::countr_zero(static_cast<unsigned>(site.size)));
    if (site.space == Space::Global && site.watched && writes(site)) {
      buffer.shadow.emplace(order, Space::Global, program);
    }
  }
}

void Memory::allocate_shared(Block& block) const {
  block.shared.resize(plan_.shared_bytes);
  block.shared_names.resize((plan_.shared_bytes >> shared_cell_shift_) + 1);
  block.shadow.emplace(order_, Space::Shared, program_);
  block.slot_shadow.emplace(order_, Space::Shared, program_);
}

void Memory::open_slot(Block& block, int64_t address, int64_t bytes) const {
  block.slot_shadow->forget(address >> shared_cell_shift_, bytes >> shared_cell_shift_);
}

std::span<std::byte> Memory::space_of(const Site& site, Block& block, Thread& thread) {
  switch (site.space) {
    case Space::Global: return buffers_[site.buffer].bytes;
    case Space::Shared: return block.shared;
    case Space::Local: return thread.local;
  }
  return {};
}

Bits Memory::access(Block& block, Thread& thread, uint32_t site_index) {
  const Site& site = program_.sites[site_index];
  const Bits* const registers = thread.registers.data();
  if (registers[site.guard] == 0) return 0;
  const std::span<std::byte> space = space_of(site, block, thread);
  const int64_t address = address_of(site, registers, space.size());
  if (address < 0) {
    report_out_of_range(site, block, thread);
    return 0;
  }

  if (site.space == Space::Shared) {
    track_shared_writes(site, address, block, thread);
    watch_shared(address, site_index, block, thread);
  } else if (Buffer& buffer = buffers_[site.buffer]; site.space == Space::Global) {
    if (buffer.written != nullptr) track_scratch_writes(site, buffer.written + address, block, thread);
    if (buffer.shadow)
      watch(*buffer.shadow, buffer.cell_shift, address, site_index, site.touch, block, thread);
  }

  std::byte* const place = space.data() + address;
  const Bits old = read(place, site);
  if (!writes(site)) return old;
  const Bits value = registers[site.values[0]];
  const Bits next = site.combine != nullptr ? site.combine(old, value, registers[site.values[1]]) : value;
  static_assert(std::endian::native == std::endian::little);
  std::memcpy(place, &next, site.size);
  changes_ += next != old ? 1 : 0;
  return old;
}

// A ring orders the groups that hold a slot in turn, so to the rest of the block their accesses look atomic.
void Memory::watch_shared(int64_t address, uint32_t site_index, Block& block, const Thread& thread) {
  const Site& site = program_.sites[site_index];
  Touch touch = site.touch;
  if (site.loan == Loan::Writable) {
    watch(*block.slot_shadow, shared_cell_shift_, address, site_index, touch, block, thread);
  } else if (site.loan == Loan::ReadOnly && writes(site)) {
    faults_.add(FaultKind::Race, *site.op, block, thread, [&] {
      return fmt::format("`{}` is written, but a consumer may only read its slot", element_of(site, thread));
    });
  }
  if (site.loan != Loan::None) touch = writes(site) ? Touch::AtomicWrite : Touch::AtomicRead;
  watch(*block.shadow, shared_cell_shift_, address, site_index, touch, block, thread);
}

void Memory::watch(Shadow& shadow, int cell_shift, int64_t address, uint32_t site_index, Touch touch,
                   const Block& block, const Thread& thread) {
  const Site& site = program_.sites[site_index];
  if (!site.watched || faults_.has(FaultKind::Race)) return;
  const Stamp stamp =
      Stamp::of(order_.now(), site_index, static_cast<int>(thread.registers[site.first_thread]));
  for (int64_t cell = address >> cell_shift; cell << cell_shift < address + site.size; cell++) {
    if (const std::optional<Stamp> other = shadow.touch(cell, touch, stamp)) {
      return report_race(site, *other, block, thread);
    }
  }
}

void Memory::track_shared_writes(const Site& site, int64_t address, Block& block, const Thread& thread) {
  const uint64_t name = thread.registers[site.shared_name];
  const int64_t first = address >> shared_cell_shift_;
  if (block.shared_names[first] != name && uses_old_value(site)) report_unwritten(site, block, thread);
  if (writes(site)) std::fill_n(&block.shared_names[first], site.size >> shared_cell_shift_, name);
}

void Memory::track_scratch_writes(const Site& site, uint8_t* written, const Block& block,
                                  const Thread& thread) {
  if (*written == 0 && uses_old_value(site)) report_unwritten(site, block, thread);
  if (writes(site)) std::fill_n(written, site.size, 1);
}

void Memory::report_unwritten(const Site& site, const Block& block, const Thread& thread) {
  faults_.add(FaultKind::UnwrittenRead, *site.op, block, thread, [&] {
    return fmt::format("`{}` is read, but nothing has written it", element_of(site, thread));
  });
}

void Memory::report_out_of_range(const Site& site, const Block& block, const Thread& thread) {
  faults_.add(FaultKind::OutOfBounds, *site.op, block, thread, [&] {
    return fmt::format("`{}` is {}, outside the memory of `{}`", element_of(site, thread), verb_of(site),
                       subscripted(site, thread, &Site::Dimension::extent));
  });
}

void Memory::report_race(const Site& site, Stamp other, const Block& block, const Thread& thread) {
  const Site& earlier = program_.sites[other.site()];
  const std::string first =
      fmt::format("{}{} by block {}, {}", verb_of(earlier),
                  earlier.array == site.array ? "" : fmt::format(" as `{}`", earlier.array->name),
                  order_.block_at(other.time), threads_named(earlier, other.thread()));
  faults_.add(
      {.kind = FaultKind::Race,
       .span = site.op->span,
       .message = fmt::format("`{}` is {} and {} by block {}, {}, with no barrier between",
                              element_of(site, thread), first, verb_of(site), block.id,
                              threads_named(site, static_cast<int>(thread.registers[site.first_thread]))),
       .block = block.id,
       .thread = thread.id,
       .notes = {{earlier.op->span, first}}});
}

}  // namespace safecuda::runtime::emulator
