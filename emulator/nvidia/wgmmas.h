// The model of wgmma.
//
// A wgmma is computed as it is issued. Nothing can tell: its sums carry a token in the unused half of their
// registers until a wait gives them back, and its operands are watched until then.
#pragma once

#include "emulator/nvidia/flights.h"
#include "emulator/nvidia/products.h"

namespace safecuda::emulator::nvidia {

class Wgmmas {
 public:
  explicit Wgmmas(Chip& chip) : chip_(chip) {}

  void describe(const Step& step);
  void fence(const Step& step);
  void multiply_async(const Step& step);
  void commit(const Step& step);
  void wait(const Step& step);
  // Before ordinary code uses a register that may hold a token.
  void settle(Thread& thread, const Instruction& instruction);

  void exit(const Block& block);

 private:
  struct Issue {
    const ir::Op* op = nullptr;
    Time time = 0;
    bool is_continued = false;  // A later one has taken its accumulators.
  };

  struct Warpgroup {
    Agent stream = 0;  // Its first warp's.
    bool is_fenced = false;
    std::vector<Issue> issues{};
    size_t finished = 0;
    CommitGroups groups{};
    std::vector<SharedClock> clocks{};
    Clock common{};  // What all of `clocks` know.
  };

  Warpgroup& warpgroup_of(const Step& step);
  const Clock& common_clock(const Step& step, Warpgroup& group);
  void read_operand(const Step& step, Warpgroup& group, bool is_a);
  void take_registers(const Step& step, Warpgroup& group);

  Chip& chip_;
  std::map<int64_t, std::map<int, Warpgroup>> warpgroups_;  // By block and number.
  TensorCore core_;
};

}  // namespace safecuda::emulator::nvidia
