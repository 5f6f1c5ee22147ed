// The models of ldmatrix, stmatrix, mma.sync and wgmma.
//
// A wgmma is computed as it is issued. Nothing can tell: its sums carry a token in the unused half of their
// registers until a wait gives them back, and its operands are watched until then.
//
// Sums of fp8 products keep 14 bits, as they do in sm_90's wgmma and sm_89's mma.sync.
#pragma once

#include "emulator/nvidia/flights.h"

namespace safecuda::emulator {

class TensorCores {
 public:
  explicit TensorCores(Device& device) : device_(device) {}

  void move_matrices(const Step& step, bool stores);
  void multiply(const Step& step);

  void describe(const Step& step);
  void fence(const Step& step);
  void multiply_async(const Step& step);
  void commit(const Step& step);
  void wait(const Step& step);
  // Before ordinary code uses a register that may hold a token.
  void settle(const Block& block, Thread& thread, const Instruction& instruction);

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

  Warpgroup& warpgroup_of(const Block& block, int thread);
  const Clock& common_clock(const Step& step, Warpgroup& group);
  void read_operand(const Step& step, Warpgroup& group, bool is_a);
  void take_registers(const Step& step, Warpgroup& group, size_t first_sum);
  void add_truncated(const Step& step, int row, std::span<const float> before, std::span<float> sums) const;
  void add_products(const Step& step, size_t first_sum, bool keeps_sums);

  Device& device_;
  std::map<std::pair<int64_t, int>, Warpgroup> warpgroups_;  // By block and number.
  int columns_ = 0;
  int depth_ = 0;
  std::vector<float> a_;  // [m][k]
  std::vector<float> b_;  // [k][n]
};

}  // namespace safecuda::emulator
