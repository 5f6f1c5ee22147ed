// Runs the instructions of target/instructions.def as the hardware does, and reports what the hardware leaves
// undefined.
#pragma once

#include "emulator/nvidia/copy_engines.h"
#include "emulator/nvidia/wgmmas.h"

namespace safecuda::emulator::nvidia {

class MachineModel final : public Machine {
 public:
  MachineModel(Run& run, const MachineCode& code) : chip_(run, code) {}

  bool execute(Block& block, Thread& thread, const Instruction& instruction) override;
  void settle(Thread& thread, const Instruction& instruction) override {
    wgmmas_.settle(thread, instruction);
  }
  void test_access(const Site& site, int64_t address, int bytes, const Block& block,
                   const Thread& thread) override {
    chip_.async.test_finished(site, address, bytes, *block.order.clocks[thread.id], block, thread);
  }
  void exit(Block& block) override;

 private:
  struct NamedBarrier {
    int count = 0;
    std::vector<int64_t> warps{};  // The first threads of those that have arrived.
    Time ended = 0;
    Signal arrivals{};
    Condition end{.is_retried = false};
  };

  struct Allotment {
    int registers = 0;
    Time changed = 0;
  };

  struct Resources {
    std::map<int64_t, NamedBarrier> named_barriers;
    std::map<int64_t, Allotment> allotments;  // By the warpgroup's first thread.
    int free_registers = 0;                   // For each thread of one warpgroup.
    Condition more_registers;
  };

  bool perform(const Step& step);
  void move_wide(const Step& step, bool stores);
  bool arrive_by_name(const Step& step, bool waits);
  bool set_registers(const Step& step, bool raises);

  Chip chip_;
  Mbarriers barriers_{chip_};
  CopyEngines engines_{chip_, barriers_};
  TensorCore tensor_core_;
  Wgmmas wgmmas_{chip_};
  std::map<int64_t, Resources> resources_;  // By block.
};

}  // namespace safecuda::emulator::nvidia
