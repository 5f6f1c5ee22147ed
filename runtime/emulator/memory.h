// Performs accesses, and reports those that are out of range, race, or read what nothing wrote.
#pragma once

#include "runtime/emulator/fault_log.h"
#include "runtime/launch.h"

namespace safecuda::runtime::emulator {

// "a[2][3]"
std::string element_of(const Site& site, const Thread& thread);

class Memory {
 public:
  Memory(const ir::Plan& plan, const Program& program, const Launch& launch, const Order& order,
         FaultLog& faults);

  void allocate_shared(Block& block) const;
  // A producer is lent these bytes, after all who held them before.
  void open_slot(Block& block, int64_t address, int64_t bytes) const;

  // Gives the element's old value, or 0 if the access is skipped.
  ir::Bits access(Block& block, Thread& thread, uint32_t site_index);

  // How many writes have changed an element.
  int64_t changes() const { return changes_; }

 private:
  struct Buffer {
    std::span<std::byte> bytes;
    uint8_t* written = nullptr;
    int cell_shift = 3;            // A cell of its shadow is as large as its smallest element.
    std::optional<Shadow> shadow;  // None if nothing writes it.
  };

  std::span<std::byte> space_of(const Site& site, Block& block, Thread& thread);
  void watch_shared(int64_t address, uint32_t site_index, Block& block, const Thread& thread);
  void watch(Shadow& shadow, int cell_shift, int64_t address, uint32_t site_index, Touch touch,
             const Block& block, const Thread& thread);
  void track_shared_writes(const Site& site, int64_t address, Block& block, const Thread& thread);
  void track_scratch_writes(const Site& site, uint8_t* written, const Block& block, const Thread& thread);
  void report_unwritten(const Site& site, const Block& block, const Thread& thread);
  void report_out_of_range(const Site& site, const Block& block, const Thread& thread);
  void report_race(const Site& site, Stamp other, const Block& block, const Thread& thread);

  const ir::Plan& plan_;
  const Program& program_;
  const Order& order_;
  FaultLog& faults_;
  std::vector<std::byte> state_;
  std::vector<Buffer> buffers_;  // For each parameter, and then the state.
  int shared_cell_shift_ = 3;
  int64_t changes_ = 0;
};

}  // namespace safecuda::runtime::emulator
