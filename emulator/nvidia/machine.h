// Runs the instructions of ir/nvidia/machine.def as the hardware does, and reports what the hardware leaves
// undefined.
#pragma once

#include "emulator/nvidia/copy_engines.h"
#include "emulator/nvidia/tensor_cores.h"

namespace safecuda::emulator {

class Machine {
 public:
  explicit Machine(Device device) : device_(std::move(device)) {}

  // The thread's position is past the instruction. False if it waits, and something else will make it ready.
  bool execute(Block& block, Thread& thread, const Instruction& instruction);
  void settle(const Block& block, Thread& thread, const Instruction& instruction) {
    cores_.settle(block, thread, instruction);
  }
  // For when its last thread has finished.
  void exit(Block& block);

 private:
  struct NamedBarrier {
    int count = 0;
    std::vector<int64_t> warps{};  // The first threads of those that have arrived.
    Time ended = 0;
    Signal arrivals{};
    Condition end{};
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

  Device device_;
  Mbarriers barriers_{device_};
  CopyEngines engines_{device_, barriers_};
  TensorCores cores_{device_};
  std::map<int64_t, Resources> resources_;  // By block.
};

}  // namespace safecuda::emulator
