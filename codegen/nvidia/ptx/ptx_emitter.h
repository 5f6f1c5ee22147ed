// What PTX adds to the translation of codegen/llvm/.
#pragma once

#include "codegen/interfaces/backend.h"
#include "codegen/nvidia/barrier_plan.h"
#include "codegen/nvidia/ptx/inline_ptx.h"

namespace safecuda::codegen::emit {

// The members of an ir::FactArguments.
struct FactParameters {
  Value* verdict = nullptr;
  Value* count = nullptr;
  Value* low = nullptr;
  Value* high = nullptr;
};

struct PtxEmitter final : Emitter {
  PtxEmitter(llvm::Module& module, const Function& kernel, const Compilation& compilation);

  const Target& target;
  BarrierPlan barriers;
  OpId launch_wait;  // From `find_launch_wait`. Nothing once it is emitted.

  // The kernel's other parameters, as ir/nvidia/abi.h lists them.
  Value* failure = nullptr;
  Value* flat = nullptr;
  std::vector<FactParameters> facts;
  Values tensor_maps;

  std::array<Value*, 3> block_index{};
  // The slots in which a thread notes its first failed Check: one more than its id, and what it shows.
  Value* noted_check = nullptr;
  Values noted_words;

  Value* emit_position(const Op& op) override;
  void emit_barrier(OpId id) override;
  Value* emit_arrival(OpId id) override;
  Value* emit_shuffle(const Op& op) override;
  Value* emit_vote(const Op& op) override;
  Value* emit_check(OpId id) override;
  void emit_printf(const Op& op) override;
  void emit_asm(const Op& op) override;
  Values emit_machine(const Op& op) override;
  void before(OpId id) override;

  Value* of_first_lane(Value* word) override;
  Value* library_math(MathFunction kind, Type type, llvm::ArrayRef<Value*> operands) override;
  Value* convert_natively(Value* value, Type from, Type to) override;
  Value* to_float_toward_zero(Value* value, Type from) override;
  llvm::SyncScope::ID scope_of(unsigned space) override;
  bool adds_atomically(Type narrow) const override;
  Value* swap_half_word(Value* address, Value* expected, Value* desired) override;
};

// entry.cpp. Gives all but the PTX.
CompiledKernel emit_entry(llvm::Module& module, const Function& kernel, const Compilation& compilation);

// early_start.cpp. The operation before which every thread must wait for the stream's previous kernel: all
// reach it, and none has touched global memory. Nothing for a kernel that has too little to prepare.
OpId find_launch_wait(const Function& kernel);

// grid.cpp
void find_block_index(PtxEmitter& e);  // After the setup, which computes the grid's extents.
Value* thread_id(PtxEmitter& e);
Value* block_id(PtxEmitter& e);
Value* block_count(PtxEmitter& e);

// wide_accesses.cpp
Values emit_wide_load(PtxEmitter& e, const Op& op);
void emit_wide_store(PtxEmitter& e, const Op& op);
void emit_wide_atomic(PtxEmitter& e, const Op& op);
Value* pack(Emitter& e, llvm::ArrayRef<Value*> values, llvm::Type* packed);
Values unpack(Emitter& e, Value* packed, Type element);

// collectives.cpp
void initialize_barriers(PtxEmitter& e);
// The second barrier of an Arrive. Gives all of the group a flag that only its first thread can have set.
Value* share_at_barrier(PtxEmitter& e, OpId arrival, Value* flag);

// checks.cpp
// Fills in the CheckFailure, unless another thread has. Gives whether this one did.
Value* record_failure(PtxEmitter& e, Value* check, Value* block, const Values& shown);
// Keeps the launch from ending until the host has seen the record.
void hold_failed_launch(PtxEmitter& e, Value* has_recorded);
void report_failed_check(PtxEmitter& e);  // Both of those, where the thread ends.

// facts.cpp. Before all else.
void obey_facts(PtxEmitter& e);

}  // namespace safecuda::codegen::emit
