// All that the code generator needs of one vendor's hardware. A back end has no state.
#pragma once

#include <memory>

#include "base/io/source.h"
#include "codegen/interfaces/engine.h"

namespace safecuda::codegen {

// An element of an Array, as a Load names it.
struct Access {
  OpId array;
  OpId guard;
  Registers coordinates;

  Registers operands(Operands values = {}) const {
    Registers all = {array, guard};
    append(all, coordinates);
    append(all, values);
    return all;
  }
};

// A back end's own passes, by where they join the table of codegen/lower.cpp.
struct BackendPasses {
  std::vector<Pass> before_staging;
  std::vector<Pass> before_layouts;
  std::vector<Pass> before_expansion;  // These must leave no ring and no Copy,
  std::vector<Pass> after_expansion;   // and these no swizzle.
};

// Lowered kernels that are to share a module.
struct Compilation {
  std::span<const Function* const> kernels;
  const Sources& sources;
  const Target& target;
  Variant variant;
};

struct EmittedCode {
  std::string text;
  std::vector<CompiledKernel> kernels;  // Without their text.
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual BackendPasses passes() const = 0;
  virtual void verify(const Function& kernel) const = 0;  // Its own instructions. Throws Malformed.
  virtual EmittedCode compile(const Compilation& compilation, Language language) const = 0;

  // Its engines, the best first, and the extents of a shared array from which they can read that tile.
  virtual std::vector<std::unique_ptr<Engine>> engines(const Lowering& lowering) const = 0;
  virtual Shape staging_extents(const Op& tile) const = 0;

  // Instructions for the generic passes. An access is of one element, or of aligned neighbours that take at
  // most kWideAccessBytes. A word is a U32, of the values that fill it from its low end.
  virtual Registers load(Builder& b, const Access& first, int count, const AccessInfo& info) const = 0;
  virtual void store(Builder& b, const Access& first, Operands values, const AccessInfo& info) const = 0;
  // Atomics that give no result, and the most elements of an Array that one can take.
  virtual void update(Builder& b, const Access& first, Operands values, const AccessInfo& info) const = 0;
  virtual int widest_update(const Lowering& lowering, OpId array, AtomicKind kind) const = 0;
  virtual void keep_order(Builder& b) const = 0;  // The loads before it are issued before what follows.
  virtual int least_copied_bytes() const = 0;     // By one instruction that copies to shared memory.
  virtual OpId pack(Builder& b, Registers values) const = 0;
  virtual Registers unpack(Builder& b, OpId word, Type type) const = 0;
  virtual bool is_unpacking(const Op& op) const = 0;       // Of its one operand.
  virtual bool is_removable(const Op& machine) const = 0;  // If nothing uses its values.

  // The shared storages that some units reach past the kernel's barriers, and what orders a thread's
  // accesses before theirs.
  virtual std::set<OpId> fenced_storages(const Function& kernel) const = 0;
  virtual void add_shared_fence(Builder& b) const = 0;

  // All the shared memory that a block of a lowered kernel takes.
  virtual int64_t shared_bytes(const Function& lowered) const = 0;
  // If a lowering has passed a limit of the back end's, changes what the next starts from, and gives true.
  virtual bool ask_for_less(const Lowering& done, Function& source, Allowance& allowance) const = 0;
};

}  // namespace safecuda::codegen
