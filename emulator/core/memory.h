// Performs accesses, and reports those that are out of range, race, or read what nothing wrote.
#pragma once

#include "emulator/core/block.h"

namespace safecuda::emulator {

// "a[2][3]"
std::string element_of(const Site& site, const Thread& thread);
std::string_view verb_of(const Site& site);  // "written"
ir::Bits read_element(const std::byte* place, ir::Type type);
// Copies them, or applies the atomic of the site to each.
void write_elements(const Site& site, const std::byte* from, std::byte* to, int bytes);

class Memory {
 public:
  explicit Memory(Run& run);

  void allocate_shared(Block& block) const;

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
  // Of a site in global memory. None if nothing writes its buffer.
  std::optional<Shadow>& shadow_of(const Site& site) { return buffers_[site.buffer].shadow; }

 private:
  struct Buffer {
    std::span<std::byte> bytes;
    uint8_t* written = nullptr;
    int cell_shift = 3;
    std::optional<Shadow> shadow;
  };

  void watch_shared(uint32_t site_index, int64_t address, int bytes, Block& block, const Thread& thread);
  void watch(Shadow& shadow, uint32_t site_index, int64_t address, int bytes, AccessKind kind,
             const Thread& thread);
  void report_unwritten(const Site& site, const Thread& thread);
  void report_misplaced(const Site& site, int bytes, std::string_view need, const Thread& thread);
  void report_out_of_range(const Site& site, const Thread& thread);
  void report_race(const Site& site, Stamp other, const Thread& thread);

  Run& run_;
  std::vector<std::byte> state_;
  std::vector<Buffer> buffers_;  // For each parameter, and then the state.
  int shared_cell_shift_ = 3;
  int64_t changes_ = 0;
};

}  // namespace safecuda::emulator
