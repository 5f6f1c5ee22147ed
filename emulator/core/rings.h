// Runs pipelines: lends slots to the groups that produce and consume, and makes them wait for each other.
//
// Handing a slot on orders the accesses to that slot, and no others.
#pragma once

#include <map>

#include "emulator/core/run.h"

namespace safecuda::emulator {

class Rings {
 public:
  explicit Rings(Run& run) : run_(run) {}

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

    bool produces() const { return instruction->op->kind == ir::OpKind::Produce; }
  };

  const ir::PipelineInfo& info_of(const Name& name) const;
  std::vector<Name> cluster_of(const Name& name) const;
  // Whom a producer waits for to return a slot, or a consumer to fill one.
  Laggard awaited_by(const Request& request) const;
  void declare(const Request& request);
  bool lend(const Request& request);
  void hand_on(const Request& request, std::vector<int64_t> Ring::* counts);
  void test_drained(const Name& name);
  std::string describe(const Request& request) const;

  Run& run_;
  std::map<Name, Ring> rings_;
};

}  // namespace safecuda::emulator
