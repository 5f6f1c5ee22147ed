// What the models of the hardware's units share: the chip around them, and one execution of an instruction.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>

#include "emulator/nvidia/async_memory.h"
#include "emulator/nvidia/decoder.h"
#include "ir/nvidia/machine.h"

namespace safecuda::emulator::nvidia {

struct Step {
  Block& block;
  Thread& thread;  // The last to come, where several perform it.
  const Instruction& instruction;
  const MachineOp& op;
  Members members;

  const ir::MachineInfo& info() const { return instruction.op->info<ir::MachineInfo>(); }
  std::span<Thread> threads() const { return block.threads_of(members); }
  ir::Bits read(Register place) const { return thread.registers[place]; }
  int64_t number() const { return static_cast<int64_t>(read(op.number)); }
  bool is_uniform(Register place) const {
    return std::ranges::all_of(threads(),
                               [&](const Thread& other) { return other.registers[place] == read(place); });
  }
  const Clock& clock() const { return *block.order.clocks[thread.id]; }
  Agent agent() const { return block.order.first_agent + thread.id; }
};

enum class StreamKind : uint8_t { Copies, StoreReads, Wgmmas, Mbarrier, NamedBarrier };

class Chip {
 public:
  Chip(Run& run, const MachineCode& code)
      : run(run), code(code), async(run, std::countr_zero(code.async_cell_bytes)) {}

  const Site& site(uint32_t index) const { return run.bytecode.sites[index]; }
  // The stream of a thread, a warp or a barrier in that block.
  Agent stream(const Block& block, StreamKind kind, int64_t index);
  // Whether a stream that the thread feeds has finished something that the thread began after that time.
  bool has_moved_on(const Block& block, int thread, Time time, const Times& seen) const;
  Agent first_stream() const { return run.plan.threads * run.plan.cluster_size; }

  // The block of that rank in the step's cluster. Null, after a fault, if it does not exist or has exited.
  Block* peer(const Step& step, int64_t rank);

  // The place that an address names, or -1 after a fault.
  int64_t locate(const Step& step, uint32_t site, int bytes, int alignment) {
    return run.memory.locate(site, bytes, alignment, step.block, step.thread);
  }

  // Gives `holds`, and if it is false reports that the instruction breaks a rule of the hardware.
  template <typename... Values>
  bool expect(const Step& step, bool holds, fmt::format_string<const Values&...> rule,
              const Values&... values) {
    if (!holds && !run.faults.has(FaultKind::Misuse)) {
      report(*step.instruction.op, step.block, step.thread.id, fmt::format(rule, values...));
    }
    return holds;
  }
  void report(const ir::Op& op, const Block& block, int thread, std::string_view rule);

  Run& run;
  const MachineCode& code;
  AsyncMemory async;

 private:
  using StreamKey = std::tuple<Agent, StreamKind, int64_t>;

  std::map<StreamKey, Agent> streams_;
};

// Moves a byte of a pattern whose rows are that wide, as TMA and wgmma do. The pattern is of the address
// itself.
constexpr int64_t swizzled(int64_t address, int width) {
  return width == 0 ? address : address ^ ((address >> 3) & (width - kChunkBytes));
}

}  // namespace safecuda::emulator::nvidia
