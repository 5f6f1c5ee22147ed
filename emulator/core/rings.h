// Runs pipelines: lends slots to the groups that produce and consume, and makes them wait for each other.
//
// Handing a slot on orders the accesses to that slot, and no others.
#pragma once

#include <map>

#include "emulator/core/collectives.h"
#include "emulator/core/memory.h"

namespace safecuda::emulator {

class Rings {
 public:
  Rings(const Program& program, Memory& memory, Collectives& collectives, FaultLog& faults)
      : program_(program), memory_(memory), collectives_(collectives), faults_(faults) {}

  // The whole group waits at a pipeline's operation, and is woken when it may go on.
  void perform(Block& block, Members members, const Instruction& instruction);

  // Reports slots that the finished block left full.
  void end_block(const Block& block);

 private:
  struct Name {
    int64_t block = 0;
    uint32_t code = 0;
    int first_thread = 0;

    auto operator<=>(const Name&) const = default;
  };

  // How many slots each thread of the block has filled, been lent to read, and handed back.
  struct Ring {
    std::vector<int64_t> filled;
    std::vector<int64_t> taken;
    std::vector<int64_t> returned;
    int64_t opened = 0;  // How many a producer has been lent.
    Condition progress{};
  };

  // The thread that is furthest behind.
  struct Laggard {
    int64_t count = 0;
    int64_t block = 0;
    std::optional<int> thread{};  // None if the ring has no group of that role.
  };

  struct Request {
    Block* block = nullptr;
    Members members;
    const Instruction* instruction = nullptr;
    Name ring;
  };

  const ir::PipelineInfo& info_of(const Name& name) const;
  std::vector<Name> cluster_of(const Name& name) const;
  Laggard last_to_fill(const Name& name) const;
  Laggard last_to_return(const Name& name) const;
  Laggard laggard(const Name& name, std::vector<int> RingCode::* role,
                  std::vector<int64_t> Ring::* counts) const;

  void declare(const Request& request);
  bool lend(const Request& request);
  void wait(const Request& request);
  void hand_on(const Request& request, std::vector<int64_t> Ring::* counts);
  void test_drained(const Name& name);
  std::string describe(const Request& request) const;

  const Program& program_;
  Memory& memory_;
  Collectives& collectives_;
  FaultLog& faults_;
  std::map<Name, Ring> rings_;
};

}  // namespace safecuda::emulator
