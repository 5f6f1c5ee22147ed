// Performs accesses, and reports those that are out of range, race, or read what nothing wrote.
#pragma once

#include <map>

#include "emulator/core/fault_log.h"
#include "ir/launch.h"

namespace safecuda::emulator {

// "a[2][3]"
std::string element_of(const Site& site, const Thread& thread);
ir::Bits read_element(const std::byte* place, ir::Type type);

// An asynchronous operation's access to shared memory, as it is issued.
struct AsyncAccess {
  AsyncStamp stamp;
  uint32_t site;
  const Clock& clock;  // What its issuers know.
  const Block& block;
  const Thread& thread;
};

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
  void count_change() { changes_++; }

  // The parts of an access, for instructions that move many bytes.
  std::span<std::byte> space_of(const Site& site, Block& block, Thread& thread);
  // The place in its space of the bytes that start at the site's element, or -1 after a fault.
  int64_t locate(uint32_t site_index, int bytes, int alignment, Block& block, Thread& thread);
  void record(uint32_t site_index, int64_t address, int bytes, Block& block, const Thread& thread);
  void record_async(const AsyncAccess& access, Block& target, int64_t address, int bytes);

  // These take a site in global memory.
  bool is_written(uint32_t site_index) const {
    return buffers_[program_.sites[site_index].buffer].shadow.has_value();
  }
  void watch_global(uint32_t site_index, int64_t address, int bytes, const Block& block,
                    const Thread& thread);
  // Reports what has touched the bytes of a copy since its issue,
  void test_untouched(uint32_t site_index, int64_t address, int bytes, Time issued, const Block& block,
                      const Thread& thread);
  // and an ordinary write to them that its thread has not fenced by the time that TMA comes.
  void test_global_proxy(uint32_t site_index, int64_t address, int bytes, const Block& block,
                         const Thread& thread);
  void pass_global_fence(const Block& block, const Thread& thread, Time time);

 private:
  struct Buffer {
    std::span<std::byte> bytes;
    uint8_t* written = nullptr;
    int cell_shift = 3;            // A cell of its shadow is as large as its smallest element.
    std::optional<Shadow> shadow;  // None if nothing writes it.
  };

  void watch_shared(int64_t address, int bytes, uint32_t site_index, Block& block, const Thread& thread);
  void watch(Shadow& shadow, int cell_shift, int64_t address, int bytes, uint32_t site_index, Touch touch,
             const Block& block, const Thread& thread);
  void track_shared_writes(const Site& site, int64_t address, int bytes, Block& target, const Block& block,
                           const Thread& thread);
  void track_scratch_writes(const Site& site, uint8_t* written, int bytes, const Block& block,
                            const Thread& thread);
  void test_finished(const Site& site, int64_t address, int bytes, const Clock& clock, const Block& target,
                     const Block& block, const Thread& thread);
  void test_ordinary_accesses(const AsyncAccess& access, Block& target, int64_t address, int bytes);
  void report_unwritten(const Site& site, const Block& block, const Thread& thread);
  void report_misplaced(const Site& site, int bytes, std::string_view need, const Block& block,
                        const Thread& thread);
  void report_out_of_range(const Site& site, const Block& block, const Thread& thread);
  void report_race(const Site& site, Stamp other, const Block& block, const Thread& thread);

  const ir::Plan& plan_;
  const Program& program_;
  const Order& order_;
  FaultLog& faults_;
  std::vector<std::byte> state_;
  std::vector<Buffer> buffers_;                            // For each parameter, and then the state.
  std::map<std::pair<int64_t, int>, Time> global_fences_;  // The latest, by block and thread.
  int shared_cell_shift_ = 3;
  int64_t changes_ = 0;
};

}  // namespace safecuda::emulator
