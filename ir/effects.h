// The memory that an operation touches. Whatever needs to know asks here, and the answer comes from the table
// of operations alone. The verifier refuses an operation that names memory which its row does not account
// for.
#pragma once

#include "ir/function.h"

namespace safecuda::ir {

struct MemoryAccess {
  enum class Mode : uint8_t {
    Read,
    Write,
    Atomic,  // Its AccessInfo says which.
    Any,     // By code that the function does not hold.
  };

  Mode mode = Mode::Any;
  OpId storage;
  OpId array{};  // None if it is by an address, or to the whole storage.
  OpId guard{};
  Operands coordinates{};  // Of one element, or of the first that a wide access takes.
  OpId box{};              // Or else all the elements of this,
  Operands offsets{};      // or those at these tiles of offsets.

  bool may_write() const { return mode != Mode::Read; }
};

// In the order of the operands, and not counting the operations of its regions.
std::vector<MemoryAccess> accesses_of(const Function& function, const Op& op);

inline bool touches_memory(OpKind kind) { return traits_of(kind).memory != Memory::None; }

// Of an operation that has an atomic access.
AtomicKind atomic_kind_of(const Op& op);

// Whether the proofs leave its accesses out. An unsafe Mma's are still in the race proof.
bool is_unsafe(const Op& op);

inline bool is_take(const Op& op) {
  return op.kind == OpKind::Atomic && op.info<AccessInfo>().atomic == AtomicKind::Take;
}

// Whether it is an Array, a Box or storage.
inline bool is_memory(OpKind kind) { return is_of(kind, OpClass::Storage, OpClass::View); }

}  // namespace safecuda::ir
