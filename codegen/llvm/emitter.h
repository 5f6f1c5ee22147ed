// The state of one kernel's translation to LLVM, and the parts of it that are alike for every target. A back
// end derives from Emitter, declares the kernel's function, and translates the rest.
#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <functional>
#include <unordered_map>

#include "base/io/source.h"
#include "codegen/analysis/vocabulary.h"

namespace safecuda::codegen::emit {

using llvm::Value;
using Values = std::vector<Value*>;

inline constexpr unsigned kGlobalSpace = 1;
inline constexpr unsigned kSharedSpace = 3;

llvm::FunctionType* signature(llvm::Type* result, llvm::ArrayRef<Value*> operands);

// A Buffer, State, Shared or Local.
struct StorageBase {
  Value* base = nullptr;
  llvm::MDNode* scope = nullptr;     // A list of its own alias scope.
  llvm::MDNode* disjoint = nullptr;  // The scopes of the storages that were alive at its declaration.
};

// The current group, within the thread's block.
struct CurrentGroup {
  int threads = 0;
  Value* first = nullptr;
  Value* ordinal = nullptr;       // Its parent's times its Invoke's repetitions there, plus its id.
  Value* shared_start = nullptr;  // What ir/memory/shared_memory.h adds to the offset of a Shared.
};

struct Emitter : llvm::IRBuilder<> {
  Emitter(llvm::Module& module, const Function& kernel, Variant variant);
  virtual ~Emitter() = default;

  llvm::Module& module;
  const Function& kernel;
  AlignmentNeeds aligned;  // What this variant may assume.
  std::function<llvm::DebugLoc(Span)> locate;

  llvm::Function* function = nullptr;
  std::vector<Values> parameters;  // An array's address, or a scalar's fields.
  Value* state = nullptr;
  CurrentGroup group;
  std::vector<Value*> values;                // By OpId. A Var's is its address.
  std::unordered_map<OpId, Values> results;  // Of each Machine.
  std::unordered_map<OpId, llvm::BasicBlock*> exits;
  std::unordered_map<OpId, StorageBase> storages;
  std::vector<llvm::Metadata*> live_scopes;
  std::vector<bool> written;  // By the OpId of a storage.
  llvm::MDNode* alias_domain = nullptr;
  llvm::Align shared_alignment{kWideAccessBytes};  // The most that a Shared asks.

  Value*& value(OpId id) { return values[id.index]; }
  Values values_of(Operands ids);

  // Bool is i1 in registers and i8 in memory. The fp8 types are i8.
  llvm::Type* type_of(Type type);
  llvm::Type* memory_type_of(Type type);
  Value* to_memory(Value* value);
  Value* from_memory(Value* value, Type type);
  Value* constant(Scalar scalar);

  // Between a value and its bits, in an integer at least as wide.
  Value* to_bits(Value* value, unsigned width);
  Value* from_bits(Value* bits, llvm::Type* type);
  Value* extend(OpId integer, llvm::Type* type);  // As its own type asks.

  llvm::BasicBlock* new_block();
  llvm::AllocaInst* new_slot(llvm::Type* type);
  void when(Value* condition, const std::function<void()>& then, llvm::MDNode* weights = nullptr);
  Value* choose(Value* condition, const std::function<Value*()>& then, Value* otherwise);

  // Calls an intrinsic or a library's function.
  llvm::CallInst* call(const llvm::Twine& name, llvm::Type* result, llvm::ArrayRef<Value*> operands);
  Value* shared_address(Value* offset);

  // The operations that only the back end can translate, and what it puts before any operation.
  virtual Value* emit_position(const Op& op) = 0;
  virtual void emit_barrier(OpId id) = 0;
  virtual Value* emit_arrival(OpId id) = 0;
  virtual Value* emit_shuffle(const Op& op) = 0;
  virtual Value* emit_vote(const Op& op) = 0;
  virtual Value* emit_check(OpId id) = 0;
  virtual void emit_printf(const Op& op) = 0;
  virtual void emit_asm(const Op& op) = 0;
  virtual Values emit_machine(const Op& op) = 0;
  virtual void before(OpId id) = 0;

  // What LLVM has no portable way to say.
  virtual Value* of_first_lane(Value* word) = 0;
  virtual Value* library_math(MathFunction kind, Type type, llvm::ArrayRef<Value*> operands) = 0;
  virtual Value* convert_natively(Value* value, Type from, Type to) = 0;  // Null if it cannot.
  virtual Value* to_float_toward_zero(Value* value, Type from) = 0;       // From 4 or 8 bytes.
  virtual llvm::SyncScope::ID scope_of(unsigned space) = 0;  // All who can reach that address space.
  virtual bool adds_atomically(Type narrow) const = 0;       // And touches no neighbour.
  virtual Value* swap_half_word(Value* address, Value* expected, Value* desired) = 0;
};

// function.cpp. The first starts the code of `e.function`, with a table of lines.
void begin_function(Emitter& e, const Sources& sources);
void emit_setup(Emitter& e);

// control.cpp
void emit_ops(Emitter& e, const Region& region);
void emit_region(Emitter& e, const Region& region);  // Its storage ends with it.

// loops.cpp, which marks each loop that is known to make a finite number of trips.
inline constexpr llvm::StringLiteral kLoopEnds = "safecuda.loop.ends";
void emit_loop(Emitter& e, OpId id);
void emit_for(Emitter& e, OpId id);

// arithmetic.cpp
const char* math_name(MathFunction function);
Value* emit_primitive(Emitter& e, const Op& op);
// On values that are not the ir's. `kind` is Add, Min, Max, And, Or or Xor.
Value* combine(Emitter& e, OpKind kind, Type type, Value* left, Value* right);

// conversions.cpp
Value* convert(Emitter& e, Value* value, Type from, Type to);

// memory.cpp
void declare_storage(Emitter& e, OpId id);
void emit_accesses(Emitter& e, Operands accesses);  // They have one guard.
Value* address_of(Emitter& e, const AccessParts& access);
void describe_access(Emitter& e, llvm::Instruction* access, OpId storage, bool streaming);

// widen_accesses.cpp. Notes how the bytes of a storage lie, under the alias scope that its accesses carry.
void record_footprint(Emitter& e, const Op& storage, llvm::MDNode* scope);

// atomics.cpp. The address and the operands are as memory holds them, and so is the result.
Value* emit_atomic(Emitter& e, const Op& op, Value* address, llvm::ArrayRef<Value*> operands);

}  // namespace safecuda::codegen::emit
