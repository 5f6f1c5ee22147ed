// Turns a kernel's ir into bytecode for one launch. The switch in assembler.cpp says how each operation runs.
#pragma once

#include <array>

#include "emulator/common/settings.h"
#include "emulator/core/bytecode.h"
#include "ir/effects.h"
#include "ir/launch/launch.h"

namespace safecuda::emulator {

class Assembler;

// Gives the item's index.
template <typename Item>
uint32_t append(std::vector<Item>& items, Item item) {
  items.push_back(std::move(item));
  return static_cast<uint32_t>(items.size() - 1);
}

// The part of a vendor's model that makes code for its Machine.
class MachineDecoder {
 public:
  virtual ~MachineDecoder() = default;

  virtual void before(Assembler& assembler, const ir::Op& any) = 0;
  virtual void add(Assembler& assembler, ir::OpId machine) = 0;
};

// Registers form a stack: those that a region takes are free again after it.
class Assembler {
 public:
  Assembler(const ir::Function& kernel, const ir::Launch& launch, const Settings& settings,
            MachineDecoder& decoder)
      : kernel_(kernel), launch_(launch), decoder_(decoder), traces_(settings.traced.has_value()) {}

  // Throws LaunchError for what only a GPU can run.
  Bytecode assemble();

  // The rest are for the decoder.
  Bytecode& bytecode() { return bytecode_; }
  Register of(ir::OpId id) const { return bytecode_.of(id); }
  Register holding(ir::Bits constant) const { return constants_.at(constant); }  // Such as a Shared's size.
  Register new_registers(size_t count = 1);                                      // Gives the first.
  Register define(ir::OpId id, size_t count = 1) { return bytecode_.places[id.index] = new_registers(count); }
  uint32_t emit(Instruction instruction);
  Site site_of(const ir::Op& op, const ir::MemoryAccess& access) const;
  void set_storage(Site& site, ir::OpId id) const;
  void add_blocks_barrier(const ir::Op& op, int blocks, std::string name);

 private:
  // A group's Shared storage lies `id * stride` past that of the pattern's first repetition.
  struct Repetition {
    Register id;
    Register stride;
  };

  // assembler.cpp
  Register constant(ir::Bits bits);
  void place_constants(ir::OpId id);
  uint32_t here() const { return static_cast<uint32_t>(bytecode_.code.size()); }
  // With those values as a, b and c.
  Instruction& emit_for(const ir::Op& op, Opcode opcode, Register result,
                        std::array<ir::OpId, 3> inputs = {});
  void land(uint32_t jump) { bytecode_.code[jump].index = here(); }
  void add_region(const ir::Region& region);
  void add_op(ir::OpId id);
  void add_trace(ir::OpId id);
  void add_effect(ir::OpId id, const ir::Op& op);
  void add_primitive(ir::OpId id, const ir::Op& op);
  void add_copy(const ir::Op& op, ir::OpId to, ir::OpId from);
  void add_if(const ir::Op& op);
  void add_loop(ir::OpId id, const ir::Op& op);

  // accesses.cpp
  void add_shared(ir::OpId id);
  void add_access(ir::OpId id, const ir::Op& op);
  void add_box(const ir::Op& op, const ir::MemoryAccess& access, GroupCode& code);

  // groups.cpp
  void add_invoke(const ir::Op& op);
  void add_barrier(const ir::Op& op);
  void add_exchange(ir::OpId id, ir::ShuffleParts parts, std::string name);
  GroupCode for_current_group() const;
  void emit_for_group(const ir::Op& op, GroupCode code, Register result = 0);
  void add_arrival(ir::OpId id, const ir::Op& op);
  void add_tile_operation(ir::OpId id, TileAction action);
  FunctionCode add_function(const ir::Op& op);
  void add_pipeline(ir::OpId id, const ir::Op& op);
  void add_ring_barrier(const ir::Op& pipeline, std::string_view occasion);
  void add_ring_operation(const ir::Op& op);

  const ir::Function& kernel_;
  const ir::Launch& launch_;
  MachineDecoder& decoder_;
  Bytecode bytecode_;
  bool traces_;
  ir::OpId traced_body_;  // The operation whose region is the next to begin.
  std::unordered_map<ir::Bits, Register> constants_;
  std::unordered_map<ir::OpId, Register> shared_names_;
  std::unordered_map<ir::OpId, std::vector<uint32_t>> exits_;  // The jumps that await their target's end.
  std::vector<Repetition> repetitions_;
  std::unordered_map<ir::OpId, std::pair<Register, SlotUse>> slots_;  // Of each ring whose body this is in.
  FunctionCode function_;                                             // The one being assembled.
  const ir::Region* region_ = nullptr;
  Register next_register_ = 0;
  uint32_t group_ = 0;
  uint16_t depth_ = 0;
};

}  // namespace safecuda::emulator
