// Keeps the seats of each latch, and orders the group that fills a row after those that arrived there.
#pragma once

#include <map>

#include "emulator/core/block.h"

namespace safecuda::emulator {

class Latches {
 public:
  explicit Latches(Run& run) : run_(run) {}

  // The whole group waits at the Arrive. Each of its threads gets the result.
  void arrive(Block& block, Members group, const Instruction& instruction);

 private:
  // Consecutive seats, and who took them.
  struct Taken {
    int64_t end = 0;
    Span span;
    int64_t block = 0;
    Members group;
  };
  struct Row {
    std::map<int64_t, Taken> taken;  // By first seat.
    ir::Wide count = 0;
    HandedOver handed;  // Until it is filled.
  };

  bool fills(Block& block, Members group, const ir::Op& arrival);

  Run& run_;
  std::map<std::pair<ir::OpId, std::vector<int64_t>>, Row> rows_;
};

}  // namespace safecuda::emulator
