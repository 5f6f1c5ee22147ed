// One execution of a tile operation, for its whole group, when the last of the group's threads has reached
// it.
#pragma once

#include <map>

#include "emulator/core/run.h"

namespace safecuda::emulator {

// The group's first thread lends its registers, and its name to any fault.
class TileStep {
 public:
  // `run_to_stop` runs a thread from its position to a Stop.
  TileStep(Run& run, Block& block, Members members, const Instruction& instruction,
           std::function<void(Thread&)> run_to_stop)
      : op(*instruction.op),
        run_(run),
        block_(block),
        threads_(block.threads_of(members)),
        code_(run.bytecode.group_codes[instruction.index]),
        result_(instruction.result),
        run_to_stop_(std::move(run_to_stop)) {}

  // By the operation's TileAction, which has the rest of this to work with.
  void perform();

  const Tile& tile(ir::OpId value) const { return *thread_->tiles[run_.bytecode.of(value)]; }
  const Tile& input() const { return tile(op.operand()); }

  // The actions that need more than those. One that only writes gives an empty tile.
  Tile load() const;
  Tile store() const;
  Tile copy() const;
  Tile map() const;
  Tile fold() const;
  Tile extract() const;
  Tile multiply() const;
  Tile join() const;
  Tile split() const;

  const ir::Op& op;

 private:
  int64_t number(ir::OpId value) const {
    return static_cast<int64_t>(thread_->registers[run_.bytecode.of(value)]);
  }
  Thread* first_to_differ(std::span<const Register> registers) const;
  void report_not_uniform(std::string_view what, const Thread& other) const;
  void test_operands() const;
  void call_function() const;
  void give(const std::shared_ptr<const Tile>& result, Register place) const;
  std::optional<ir::Bits> access(const BoxCode& box, Place place, size_t element, ir::Bits value) const;
  void note_lane(const BoxCode& box, size_t lane, std::map<std::string, size_t>& lanes) const;
  Tile read(const BoxCode& box, ir::Bits fill = 0) const;
  Tile write(const BoxCode& box, const Tile& source) const;

  Run& run_;
  Block& block_;
  std::span<Thread> threads_;
  Thread* thread_ = &threads_.front();
  const GroupCode& code_;
  Register result_;
  std::function<void(Thread&)> run_to_stop_;
};

}  // namespace safecuda::emulator
