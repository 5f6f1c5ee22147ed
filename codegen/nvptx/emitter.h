// The state of one kernel's translation to LLVM, and the parts of the translation that share it.
#pragma once

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <functional>
#include <unordered_map>

#include "codegen/nvidia/barrier_plan.h"
#include "ir/nvidia/abi.h"
#include "target/target.h"

namespace safecuda::codegen::nvptx {

using llvm::Value;
using Values = std::vector<Value*>;

inline constexpr unsigned kGlobalSpace = 1;
inline constexpr unsigned kSharedSpace = 3;

// How far LLVM may move a piece of PTX.
enum class AsmEffect : uint8_t {
  Pure,
  Hidden,      // It touches only memory that nothing else in the kernel does.
  Ordered,     // It keeps its place among all accesses.
  Collective,  // The same, and it is never copied to the sides of a branch.
};

llvm::CallInst* create_ptx(llvm::IRBuilderBase& builder, AsmEffect effect, llvm::Type* result,
                           const std::string& text, const std::string& constraints,
                           llvm::ArrayRef<Value*> operands);

// A Buffer, State, Shared or Local.
struct Storage {
  Value* base = nullptr;
  llvm::MDNode* scope = nullptr;     // A list of its own alias scope.
  llvm::MDNode* disjoint = nullptr;  // The scopes of the storages that were alive at its declaration.
};

// The current group, within the thread's block.
struct Group {
  int threads = 0;
  Value* first = nullptr;
  Value* ordinal = nullptr;       // As codegen/nvidia/barrier_plan.h counts.
  Value* shared_start = nullptr;  // What ir/shared_memory.h adds to the offset of a Shared.
};

// The kernel's parameters, as ir/nvidia/abi.h lists them.
struct Arguments {
  std::vector<std::vector<Value*>> parameters;  // An array's address, or a scalar's fields.
  Value* failure = nullptr;
  Value* state = nullptr;
  Value* flat = nullptr;
  Values tensor_maps;
};

struct Emitter : llvm::IRBuilder<> {
  Emitter(llvm::Module& module, const ir::Function& kernel, const Target& target);

  llvm::Module& module;
  const ir::Function& kernel;
  const Target& target;
  BarrierPlan barriers;
  ir::OpId launch_wait;        // See codegen/analysis/early_start.h. Nothing once it is emitted.
  ir::AlignmentNeeds aligned;  // What this variant may assume.
  std::function<llvm::DebugLoc(Span)> locate;

  llvm::Function* function = nullptr;
  Arguments arguments;
  std::array<Value*, 3> block_index{};
  Value* has_recorded = nullptr;  // The address of a flag: this thread has filled in the CheckFailure.
  Group group;
  std::vector<Value*> values;                    // By OpId. A Var's is its address.
  std::unordered_map<ir::OpId, Values> results;  // Of each Machine.
  std::unordered_map<ir::OpId, llvm::BasicBlock*> exits;
  std::unordered_map<ir::OpId, Storage> storages;
  std::vector<llvm::Metadata*> live_scopes;
  std::vector<bool> written;  // By the OpId of a storage.
  llvm::MDNode* alias_domain = nullptr;
  llvm::Align shared_alignment{ir::kWideAccessBytes};  // The most that a Shared asks.

  Value*& value(ir::OpId id) { return values[id.index]; }
  Value* operand(const ir::Op& op, size_t index) { return value(op.operands[index]); }

  // Bool is i1 in registers and i8 in memory. The fp8 types are i8.
  llvm::Type* type_of(ir::Type type);
  llvm::Type* memory_type_of(ir::Type type);
  Value* to_memory(Value* value);
  Value* from_memory(Value* value, ir::Type type);
  Value* constant(ir::Scalar scalar);

  // Between a value and its bits, in an integer at least as wide.
  Value* to_bits(Value* value, unsigned width);
  Value* from_bits(Value* bits, llvm::Type* type);
  Value* extend(ir::OpId integer, llvm::Type* type);  // As its own type asks.

  llvm::BasicBlock* new_block();
  llvm::AllocaInst* new_slot(llvm::Type* type);
  void when(Value* condition, const std::function<void()>& then, llvm::MDNode* weights = nullptr);
  Value* choose(Value* condition, const std::function<Value*()>& then, Value* otherwise);

  // Calls an intrinsic or a function of libdevice.
  llvm::CallInst* call(const llvm::Twine& name, llvm::Type* result, llvm::ArrayRef<Value*> operands);
  llvm::CallInst* ptx(AsmEffect effect, llvm::Type* result, const std::string& text,
                      const std::string& constraints, llvm::ArrayRef<Value*> operands) {
    return create_ptx(*this, effect, result, text, constraints, operands);
  }
  Value* special_register(const llvm::Twine& name, uint32_t low, uint32_t high);
  Value* thread_id();
  Value* shared_address(Value* offset);
};

// control.cpp
void emit_ops(Emitter& e, const ir::Region& region);
void emit_region(Emitter& e, const ir::Region& region);  // Its storage ends with it.

// loops.cpp
void emit_loop(Emitter& e, ir::OpId id);
void emit_for(Emitter& e, ir::OpId id);

// grid.cpp
void find_block_index(Emitter& e);  // After the setup, which computes the grid's extents.
Value* grid_dim(Emitter& e, ir::Axis axis);
Value* block_id(Emitter& e);
Value* block_count(Emitter& e);

// arithmetic.cpp
Value* emit_primitive(Emitter& e, const ir::Op& op);
// On values that are not the ir's. `kind` is Add, Min, Max, And, Or or Xor.
Value* combine(Emitter& e, ir::OpKind kind, ir::Type type, Value* left, Value* right);

// conversions.cpp
Value* convert(Emitter& e, Value* value, ir::Type from, ir::Type to);

// memory.cpp
void declare_storage(Emitter& e, ir::OpId id);
Value* emit_access(Emitter& e, const ir::Op& op);
Value* address_of(Emitter& e, const ir::AccessParts& access);
void describe_access(Emitter& e, llvm::Instruction* access, ir::OpId storage, bool streaming);

// machine.cpp
Values emit_machine(Emitter& e, const ir::Op& op);
Values emit_wide_load(Emitter& e, const ir::Op& op);
void emit_wide_store(Emitter& e, const ir::Op& op);
Value* pack(Emitter& e, llvm::ArrayRef<Value*> values, llvm::Type* packed);
Values unpack(Emitter& e, Value* packed, ir::Type element);

// atomics.cpp. The address and the operands are as memory holds them, and so is the result.
Value* emit_atomic(Emitter& e, const ir::Op& op, Value* address, llvm::ArrayRef<Value*> operands);

// collectives.cpp
void initialize_barriers(Emitter& e);
void emit_barrier(Emitter& e, ir::OpId id);
Value* emit_shuffle(Emitter& e, const ir::Op& op);
Value* emit_vote(Emitter& e, const ir::Op& op);

// escapes.cpp
Value* emit_check(Emitter& e, ir::OpId id);
void hold_failed_launch(Emitter& e);  // At the kernel's end.
void emit_printf(Emitter& e, const ir::Op& op);
void emit_asm(Emitter& e, const ir::Op& op);

}  // namespace safecuda::codegen::nvptx
