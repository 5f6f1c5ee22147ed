// Performs accesses, and reports those that are out of range, race, or read what nothing wrote.
#pragma once

#include "emulator/core/fault_log.h"
#include "emulator/core/machine.h"

namespace safecuda::emulator {

// "a[2][3]"
std::string element_of(const Site& site, const Thread& thread);
std::string_view verb_of(const Site& site);  // "written"
ir::Bits read_element(const std::byte* place, ir::Type type);

class Memory {
 public:
  struct Buffer {
    std::span<std::byte> bytes;
    uint8_t* written = nullptr;
    int cell_shift = 3;            // A cell of its shadow is as large as its smallest element.
    std::optional<Shadow> shadow;  // None if nothing writes it.
  };

  explicit Memory(Run& run);

  void attach(Machine& machine) { machine_ = &machine; }
  void allocate_shared(Block& block) const;
  // A producer is lent these bytes, after all who held them before.
  void open_slot(Block& block, int64_t address, int64_t bytes) const;

  // Gives the element's old value, or 0 if the access is skipped.
  ir::Bits access(Block& block, Thread& thread, uint32_t site_index);

  // How many writes have changed an element.
  int64_t changes() const { return changes_; }
  void count_change() { changes_++; }

  // The parts of an access, for the machine's instructions, which move many bytes.
  std::span<std::byte> space_of(const Site& site, Block& block, Thread& thread);
  // The place in its space of the bytes that start at the site's element, or -1 after a fault.
  int64_t locate(uint32_t site_index, int bytes, int alignment, Block& block, Thread& thread);
  void record(uint32_t site_index, int64_t address, int bytes, Block& block, const Thread& thread);
  void watch_global(uint32_t site_index, int64_t address, int bytes, const Thread& thread);
  void track_shared_writes(const Site& site, int64_t address, int bytes, Block& target, const Thread& thread);
  Buffer& buffer_of(const Site& site) { return buffers_[site.buffer]; }
  int shared_cell_shift() const { return shared_cell_shift_; }

 private:
  void watch_shared(int64_t address, int bytes, uint32_t site_index, Block& block, const Thread& thread);
  void watch(Shadow& shadow, int cell_shift, int64_t address, int bytes, uint32_t site_index, AccessKind kind,
             const Thread& thread);
  void track_scratch_writes(const Site& site, uint8_t* written, int bytes, const Thread& thread);
  void report_unwritten(const Site& site, const Thread& thread);
  void report_misplaced(const Site& site, int bytes, std::string_view need, const Thread& thread);
  void report_out_of_range(const Site& site, const Thread& thread);
  void report_race(const Site& site, Stamp other, const Thread& thread);

  Run& run_;
  Machine* machine_ = nullptr;
  std::vector<std::byte> state_;
  std::vector<Buffer> buffers_;  // For each parameter, and then the state.
  int shared_cell_shift_ = 3;
  int64_t changes_ = 0;
};

}  // namespace safecuda::emulator
