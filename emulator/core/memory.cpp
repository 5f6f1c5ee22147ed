#include "emulator/core/memory.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "ir/nvidia/machine.h"

namespace safecuda::emulator {
namespace {

using ir::Bits;

template <typename Host>
Bits read_as(const std::byte* place) {
  Host value{};
  std::memcpy(&value, place, sizeof value);
  return static_cast<Bits>(value);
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

constexpr std::string_view kNoFence = "no `fence_proxy`";

std::string quoted_name(const ir::Op& op) {
  if (ir::is_instruction(op, ir::Instruction::Descriptor)) return "`wgmma`";
  const bool is_machine = op.kind == ir::OpKind::Machine;
  return fmt::format(
      "`{}`", is_machine ? ir::name_of(op.info<ir::MachineInfo>().instruction) : ir::traits_of(op.kind).name);
}

// A wgmma's accesses have the site of a Descriptor.
bool uses_async_proxy(const ir::Op& op) {
  using enum ir::Instruction;
  if (op.kind != ir::OpKind::Machine) return false;
  const ir::Instruction instruction = op.info<ir::MachineInfo>().instruction;
  return instruction == TensorLoad || instruction == TensorStore || instruction == Wgmma ||
         instruction == Descriptor;
}

std::string place_of(const Site& site, int64_t address, const Block& target, const Thread& thread) {
  return fmt::format("`{}`, at byte {} of its storage in block {},", site.array->name,
                     address - thread.registers[site.base], target.id);
}

Fault clash(const Site& site, const std::string& place, const ir::Op& earlier, const std::string& first,
            std::string_view missing, const Block& block, const Thread& thread) {
  return {FaultKind::Race,
          site.op->span,
          fmt::format("{} is {} by {} after {} has touched it, with {} between", place, verb_of(site),
                      quoted_name(*site.op), first, missing),
          block.id,
          thread.id,
          {{earlier.span, fmt::format("{} touches it here", first)}}};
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

Bits read_element(const std::byte* place, ir::Type type) {
  const int size = ir::size_of(type);
  if (size == 4) return type == ir::Type::I32 ? read_as<int32_t>(place) : read_as<uint32_t>(place);
  if (size == 8) return read_as<uint64_t>(place);
  if (size == 2) return type == ir::Type::I16 ? read_as<int16_t>(place) : read_as<uint16_t>(place);
  if (type == ir::Type::Bool) return read_as<uint8_t>(place) != 0 ? 1 : 0;
  return type == ir::Type::I8 ? read_as<int8_t>(place) : read_as<uint8_t>(place);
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
    buffers_[i].cell_shift =
        std::min(buffers_[i].cell_shift, std::countr_zero(reinterpret_cast<uintptr_t>(argument.data)));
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
  if (program_.has_signals)
    block.async.emplace(plan_.shared_bytes,
                        std::countr_zero(static_cast<unsigned>(program_.async_cell_bytes)));
}

void Memory::open_slot(Block& block, int64_t address, int64_t bytes) const {
  block.slot_shadow->forget(address >> shared_cell_shift_, bytes >> shared_cell_shift_);
}

std::span<std::byte> Memory::space_of(const Site& site, Block& block, Thread& thread) {
  switch (site.space) {
    case Space::Global: return buffers_[site.buffer].bytes;
    case Space::Shared: return block.shared;
    case Space::Local:
      if (site.table.empty()) return thread.local;
      return std::as_writable_bytes(std::span(const_cast<char*>(site.table.data()), site.table.size()));
  }
  return {};
}

Bits Memory::access(Block& block, Thread& thread, uint32_t site_index) {
  const Site& site = program_.sites[site_index];
  const Bits* const registers = thread.registers.data();
  if (registers[site.guard] == 0) return 0;
  const std::span<std::byte> space = space_of(site, block, thread);
  const int64_t address = address_of(site, registers, site.size, space.size());
  if (address < 0) {
    report_out_of_range(site, block, thread);
    return 0;
  }

  if (site.part != kZero && address % site.size != 0) {
    report_misplaced(site, site.size, fmt::format("aligned to {}", site.size), block, thread);
    return 0;
  }
  record(site_index, address, site.size, block, thread);

  std::byte* const place = space.data() + address;
  const Bits old = read_element(place, site.array->element);
  if (!writes(site)) return old;
  const Bits value = registers[site.values[0]];
  const Bits next = site.combine != nullptr ? site.combine(old, value, registers[site.values[1]]) : value;
  static_assert(std::endian::native == std::endian::little);
  std::memcpy(place, &next, site.size);
  changes_ += next != old ? 1 : 0;
  return old;
}

void Memory::record(uint32_t site_index, int64_t address, int bytes, Block& block, const Thread& thread) {
  const Site& site = program_.sites[site_index];
  if (site.space == Space::Shared) {
    track_shared_writes(site, address, bytes, block, block, thread);
    watch_shared(address, bytes, site_index, block, thread);
    if (block.async)
      test_finished(site, address, bytes, *block.order.clocks[thread.id], block, block, thread);
  } else if (const Buffer& buffer = buffers_[site.buffer]; site.space == Space::Global) {
    if (buffer.written != nullptr) track_scratch_writes(site, buffer.written + address, bytes, block, thread);
    watch_global(site_index, address, bytes, block, thread);
  }
}

void Memory::watch_global(uint32_t site_index, int64_t address, int bytes, const Block& block,
                          const Thread& thread) {
  const Site& site = program_.sites[site_index];
  Buffer& buffer = buffers_[site.buffer];
  if (buffer.shadow)
    watch(*buffer.shadow, buffer.cell_shift, address, bytes, site_index, site.touch, block, thread);
}

int64_t Memory::locate(uint32_t site_index, int bytes, int alignment, Block& block, Thread& thread) {
  const Site& site = program_.sites[site_index];
  const Bits* const registers = thread.registers.data();
  const std::span<std::byte> space = space_of(site, block, thread);
  const int64_t address = address_of(site, registers, bytes, space.size());
  const int size = ir::size_of(site.array->element);
  const auto& [coordinate, extent, stride] = site.dimensions.back();
  if (address < 0 || registers[coordinate] + (bytes + size - 1) / size > registers[extent]) {
    report_out_of_range(site, block, thread);
    return -1;
  }
  const Bits origin = site.space == Space::Global  ? reinterpret_cast<uintptr_t>(space.data())
                      : site.space == Space::Local ? -registers[site.base]
                                                   : 0;
  const bool is_contiguous = bytes <= size || registers[stride] == static_cast<Bits>(size);
  if (is_contiguous && (origin + address) % alignment == 0) return address;
  report_misplaced(site, bytes, is_contiguous ? fmt::format("aligned to {}", alignment) : "contiguous", block,
                   thread);
  return -1;
}

// A ring orders the groups that hold a slot in turn, so to the rest of the block their accesses look atomic.
void Memory::watch_shared(int64_t address, int bytes, uint32_t site_index, Block& block,
                          const Thread& thread) {
  const Site& site = program_.sites[site_index];
  Touch touch = site.touch;
  if (site.loan == Loan::Writable) {
    watch(*block.slot_shadow, shared_cell_shift_, address, bytes, site_index, touch, block, thread);
  } else if (site.loan == Loan::ReadOnly && writes(site)) {
    faults_.add(FaultKind::Race, *site.op, block, thread, [&] {
      return fmt::format("`{}` is written, but a consumer may only read its slot", element_of(site, thread));
    });
  }
  if (site.loan != Loan::None) touch = writes(site) ? Touch::AtomicWrite : Touch::AtomicRead;
  watch(*block.shadow, shared_cell_shift_, address, bytes, site_index, touch, block, thread);
}

void Memory::watch(Shadow& shadow, int cell_shift, int64_t address, int bytes, uint32_t site_index,
                   Touch touch, const Block& block, const Thread& thread) {
  const Site& site = program_.sites[site_index];
  if (!site.watched || faults_.has(FaultKind::Race)) return;
  const Stamp stamp =
      Stamp::of(order_.now(), site_index, static_cast<int>(thread.registers[site.first_thread]));
  for (int64_t cell = address >> cell_shift; cell << cell_shift < address + bytes; cell++) {
    if (const std::optional<Stamp> other = shadow.touch(cell, touch, stamp)) {
      return report_race(site, *other, block, thread);
    }
  }
}

void Memory::track_shared_writes(const Site& site, int64_t address, int bytes, Block& target,
                                 const Block& block, const Thread& thread) {
  const uint64_t name = thread.registers[site.shared_name];
  for (int64_t cell = address >> shared_cell_shift_; cell < (address + bytes) >> shared_cell_shift_; cell++) {
    uint64_t& writer = target.shared_names[cell];
    if (writer == name) continue;
    // Lowering writes the zeros out. Before that, a cell gets its own when it is first touched.
    if (site.start == ir::Start::Zero) {
      std::fill_n(&target.shared[cell << shared_cell_shift_], 1 << shared_cell_shift_, std::byte{});
      writer = name;
    } else if (uses_old_value(site)) {
      report_unwritten(site, block, thread);
    }
    if (writes(site)) writer = name;
  }
}

void Memory::track_scratch_writes(const Site& site, uint8_t* written, int bytes, const Block& block,
                                  const Thread& thread) {
  if (uses_old_value(site) && std::count(written, written + bytes, 0) != 0)
    report_unwritten(site, block, thread);
  if (writes(site)) std::fill_n(written, bytes, 1);
}

void Memory::test_finished(const Site& site, int64_t address, int bytes, const Clock& clock,
                           const Block& target, const Block& block, const Thread& thread) {
  if (target.async->holds_barrier(address, bytes)) {
    faults_.add(FaultKind::Misuse, *site.op, block, thread, [&] {
      return fmt::format("`{}` is {} while it holds an mbarrier", element_of(site, thread), verb_of(site));
    });
  }
  const bool needs_fence = uses_async_proxy(*site.op);
  const AsyncStamp* const other =
      target.async->find(address, bytes, writes(site), target.order.started, [&](const AsyncStamp& earlier) {
        return earlier.is_covered_by(needs_fence && !uses_async_proxy(*earlier.op) ? clock.fenced
                                                                                   : clock.seen);
      });
  if (other == nullptr || faults_.has(FaultKind::Race)) return;
  faults_.add(clash(site, place_of(site, address, target, thread), *other->op, quoted_name(*other->op),
                    other->is_covered_by(clock.seen) ? kNoFence : "no wait for that", block, thread));
}

void Memory::test_ordinary_accesses(const AsyncAccess& access, Block& target, int64_t address, int bytes) {
  const Site& site = program_.sites[access.site];
  const bool needs_fence = uses_async_proxy(*access.stamp.op);
  const auto covers = [&](const Times& times, Stamp earlier) {
    return earlier.time < target.order.started ||
           times.covers(target.order.first_agent + earlier.thread(), earlier.time);
  };
  const auto is_own = [&](Stamp earlier) {
    return &target == &access.block && earlier.thread() == access.thread.id;
  };
  for (int64_t cell = address >> shared_cell_shift_; cell << shared_cell_shift_ < address + bytes; cell++) {
    const std::optional<Stamp> other = target.shadow->find_conflict(cell, site.touch, [&](Stamp earlier) {
      return needs_fence ? covers(access.clock.fenced, earlier)
                         : is_own(earlier) || covers(access.clock.seen, earlier);
    });
    if (!other || faults_.has(FaultKind::Race)) continue;
    const Site& earlier = program_.sites[other->site()];
    faults_.add(clash(site, place_of(site, cell << shared_cell_shift_, target, access.thread), *earlier.op,
                      fmt::format("{} in thread {}", quoted_name(*earlier.op), other->thread()),
                      is_own(*other) || covers(access.clock.seen, *other) ? kNoFence : "no barrier",
                      access.block, access.thread));
  }
}

void Memory::record_async(const AsyncAccess& access, Block& target, int64_t address, int bytes) {
  const Site& site = program_.sites[access.site];
  track_shared_writes(site, address, bytes, target, access.block, access.thread);
  test_ordinary_accesses(access, target, address, bytes);
  test_finished(site, address, bytes, access.clock, target, access.block, access.thread);
  target.async->record(address, bytes, writes(site), access.stamp);
  if (!writes(site)) return;
  target.shadow->forget(address >> shared_cell_shift_, bytes >> shared_cell_shift_);
  changes_++;
}

void Memory::test_untouched(uint32_t site_index, int64_t address, int bytes, Time issued, const Block& block,
                            const Thread& thread) {
  const Site& site = program_.sites[site_index];
  Buffer& buffer = buffers_[site.buffer];
  for (int64_t cell = address >> buffer.cell_shift; cell << buffer.cell_shift < address + bytes; cell++) {
    const auto other =
        buffer.shadow->find_conflict(cell, site.touch, [&](Stamp stamp) { return stamp.time < issued; });
    if (!other || faults_.has(FaultKind::Race)) continue;
    const Site& later = program_.sites[other->site()];
    faults_.add(clash(later, fmt::format("byte {} of `{}`", address, site.array->name), *site.op,
                      quoted_name(*site.op), "no wait for that", block, thread));
  }
}

void Memory::test_global_proxy(uint32_t site_index, int64_t address, int bytes, const Block& block,
                               const Thread& thread) {
  const Site& site = program_.sites[site_index];
  Buffer& buffer = buffers_[site.buffer];
  if (!buffer.shadow || !uses_async_proxy(*site.op)) return;
  const auto is_fenced = [&](Stamp stamp) {
    const auto fence = global_fences_.find({block.id, stamp.thread()});
    return uses_async_proxy(*program_.sites[stamp.site()].op) ||
           (fence != global_fences_.end() && stamp.time >= block.order.started && stamp.time < fence->second);
  };
  for (int64_t cell = address >> buffer.cell_shift; cell << buffer.cell_shift < address + bytes; cell++) {
    const auto other = buffer.shadow->find_conflict(cell, Touch::Read, is_fenced);
    if (!other || faults_.has(FaultKind::Race)) continue;
    const ir::Op& earlier = *program_.sites[other->site()].op;
    faults_.add(clash(site, fmt::format("byte {} of `{}`", address, site.array->name), earlier,
                      quoted_name(earlier), "no proxy fence for global memory", block, thread));
  }
}

void Memory::pass_global_fence(const Block& block, const Thread& thread, Time time) {
  global_fences_[{block.id, thread.id}] = time;
}

void Memory::report_unwritten(const Site& site, const Block& block, const Thread& thread) {
  const FaultKind kind =
      site.start == ir::Start::Overwritten ? FaultKind::FalseFact : FaultKind::UnwrittenRead;
  faults_.add(kind, *site.op, block, thread, [&] {
    return fmt::format("`{}` is read, but nothing has written it", element_of(site, thread));
  });
}

void Memory::report_misplaced(const Site& site, int bytes, std::string_view need, const Block& block,
                              const Thread& thread) {
  faults_.add(FaultKind::Misuse, *site.op, block, thread, [&] {
    return fmt::format("{} takes {} bytes from `{}`, which are not {}", quoted_name(*site.op), bytes,
                       element_of(site, thread), need);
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

}  // namespace safecuda::emulator
