// Turns a kernel's ir into bytecode.
#pragma once

#include <unordered_map>

#include "emulator/core/bytecode.h"

namespace safecuda::emulator {

// Registers form a stack: those that a region takes are free again after it.
class Assembler {
 public:
  Assembler(const ir::Function& kernel, bool traces)
      : kernel_(kernel), registers_(kernel.ops.size()), traces_(traces) {}

  Program assemble();

 private:
  // A group's Shared storage lies `id * stride` past that of the pattern's first repetition.
  struct Repetition {
    Register id;
    Register stride;
  };
  Register constant(ir::Bits bits);
  void place_constants(ir::OpId id);
  Register new_register();
  Register new_registers(size_t count);  // Gives the first.
  Register define(ir::OpId id) { return registers_[id.index] = new_register(); }
  Register of(ir::OpId id) const { return registers_[id.index]; }
  Register operand(const ir::Op& op, size_t i) const {
    return i < op.operands.size() ? of(op.operands[i]) : 0;
  }

  uint32_t list_of(std::span<const ir::OpId> values);
  uint32_t here() const { return static_cast<uint32_t>(program_.code.size()); }
  uint32_t emit(Instruction instruction);
  // With the operation's operands as a, b and c.
  Instruction& emit_for(const ir::Op& op, Opcode opcode, Register result = 0);
  void land(uint32_t jump) { program_.code[jump].index = here(); }

  void add_region(const ir::Region& region);
  void add_op(ir::OpId id);
  void add_trace(ir::OpId id);
  void add_range_test(ir::OpId id);
  void add_effect(ir::OpId id, const ir::Op& op);
  void add_primitive(ir::OpId id, const ir::Op& op);
  void add_shared(ir::OpId id);
  void add_access(ir::OpId id, const ir::Op& op);
  Site site_of(const ir::Op& op, ir::OpId array, Touch touch, std::span<const Register> coordinates) const;
  void set_storage(Site& site, ir::OpId id) const;
  void add_if(const ir::Op& op);
  void enter_loop();
  void add_loop(const ir::Op& op);
  void add_for(ir::OpId id, const ir::Op& op);
  void add_invoke(const ir::Op& op);
  void add_barrier(const ir::Op& op);

  // In group_code.cpp.
  Register define_tile(ir::OpId id);
  GroupCode for_current_group() const;
  void emit_together(const ir::Op& op, GroupCode code, Register result = 0);
  void add_tile_variable(ir::OpId id, const ir::Op& op);
  void add_tile_operation(ir::OpId id, const ir::Op& op);
  BoxCode add_box(const ir::Op& op, size_t operand);
  FunctionCode add_function(const ir::Op& op);
  void add_pipeline(ir::OpId id, const ir::Op& op);
  void end_pipelines(const ir::Region& scope);
  void add_cluster_barrier(const ir::Op& pipeline, std::string_view occasion);
  void add_ring_operation(const ir::Op& op);
  void set_slot(Site& site, const ir::Op& slot) const;

  // In machine_code.cpp.
  void find_tokens();
  void settle_operands(const ir::Op& op);
  void add_machine(ir::OpId id, const ir::Op& op);
  void add_machine_sites(const ir::Op& op, MachineOp& machine);
  uint32_t add_site(Site site);
  uint32_t add_address(const ir::Op& op, size_t first, Touch touch, int size);
  uint32_t add_elements(const ir::Op& op, ir::OpId array, std::span<const ir::OpId> coordinates, Touch touch,
                        int count);
  uint32_t number_described(uint32_t site);

  const ir::Function& kernel_;
  Program program_;
  std::vector<Register> registers_;  // Of each operation's value, or a storage's base.
  bool traces_;
  ir::OpId traced_body_;  // The operation whose region is the next to begin.
  std::unordered_map<ir::Bits, Register> constants_;
  std::unordered_map<ir::OpId, Register> shared_names_;
  std::unordered_map<ir::OpId, std::vector<uint32_t>> exits_;  // The jumps that await their target's end.
  std::vector<Repetition> repetitions_;
  std::vector<bool> may_hold_token_;                               // For each operation; see tensor_cores.h.
  std::unordered_map<ir::OpId, std::pair<Register, Loan>> loans_;  // Of each pipeline whose body this is in.
  FunctionCode function_;                                          // The one being assembled.
  const ir::Region* region_ = nullptr;
  Register next_register_ = 0;
  uint32_t group_ = 0;
  uint16_t depth_ = 0;
};

}  // namespace safecuda::emulator
