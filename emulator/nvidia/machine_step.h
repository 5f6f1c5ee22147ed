// What the models of the hardware's units share: the device around them, and one execution of an instruction.
#pragma once

#include <fmt/format.h>

#include <map>

#include "emulator/core/collectives.h"
#include "emulator/core/memory.h"
#include "emulator/emulator.h"
#include "ir/nvidia/machine.h"

namespace safecuda::emulator {

struct Step {
  Block& block;
  Thread& thread;  // The last to come, where several perform it.
  const Instruction& instruction;
  const MachineOp& op;
  Members members;

  const ir::MachineInfo& info() const { return instruction.op->info<ir::MachineInfo>(); }
  std::span<Thread> threads() const { return block.threads_of(members); }
  ir::Bits operand(size_t i) const { return thread.registers[op.operands[i]]; }
  const Clock& clock() const { return *block.order.clocks[thread.id]; }
  Agent agent() const { return block.order.first_agent + thread.id; }
};

enum class StreamKind : uint8_t { Copies, StoreReads, Wgmmas, Mbarrier, NamedBarrier };

class Device {
 public:
  Device(const ir::Plan& plan, const Program& program, const Settings& settings, const Blocks& resident,
         Order& order, Memory& memory, Collectives& collectives, FaultLog& faults)
      : plan(plan),
        program(program),
        settings(settings),
        order(order),
        memory(memory),
        collectives(collectives),
        faults(faults),
        resident_(resident) {}

  // The stream of a thread, a warp or a barrier in that block.
  Agent stream(const Block& block, StreamKind kind, int64_t index);
  // Whether a stream that the thread feeds has finished something that the thread began after that time.
  bool has_moved_on(const Block& block, int thread, Time time, const Times& seen) const;
  Agent first_stream() const { return plan.threads * plan.cluster_size; }

  // The block of that rank in the step's cluster. Null, after a fault, if it does not exist or has exited.
  Block* peer(const Step& step, int64_t rank);

  // The place that an address names, or -1 after a fault.
  int64_t locate(const Step& step, uint32_t site, int bytes, int alignment) {
    return memory.locate(site, bytes, alignment, step.block, step.thread);
  }

  // Gives `holds`, and if it is false reports that the instruction breaks a rule of the hardware.
  template <typename... Values>
  bool expect(const Step& step, bool holds, fmt::format_string<const Values&...> rule,
              const Values&... values) {
    if (!holds && !faults.has(FaultKind::Misuse)) {
      report(*step.instruction.op, step.block, step.thread.id, fmt::format(rule, values...));
    }
    return holds;
  }
  void report(const ir::Op& op, const Block& block, int thread, std::string_view rule);

  const ir::Plan& plan;
  const Program& program;
  const Settings& settings;
  Order& order;
  Memory& memory;
  Collectives& collectives;
  FaultLog& faults;

 private:
  using StreamKey = std::tuple<Agent, StreamKind, int64_t>;

  const Blocks& resident_;
  std::map<StreamKey, Agent> streams_;
};

// Moves a byte of a pattern whose rows are that wide, as TMA and wgmma do. The pattern is of the address
// itself.
constexpr int64_t swizzled(int64_t address, int width) {
  return width == 0 ? address : address ^ ((address >> 3) & (width - kChunkBytes));
}

}  // namespace safecuda::emulator
