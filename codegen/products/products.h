// The passes for matrix products, which know the engines only by their interface.
#pragma once

#include <unordered_map>

#include "codegen/interfaces/engine.h"

namespace safecuda::codegen {

// The engine that has taken each Mma of a kernel. Relayouts make no difference to that.
class Products {
 public:
  enum class Placing : uint8_t { Settled, Open };  // Of operands in shared memory.

  explicit Products(const Lowering& lowering, Placing placing = Placing::Settled);

  bool empty() const { return engines_.empty(); }
  std::span<const std::unique_ptr<Engine>> engines() const { return engines_; }
  Engine& engine_of(OpId mma) const { return *takers_.at(mma); }

 private:
  std::vector<std::unique_ptr<Engine>> engines_;
  std::unordered_map<OpId, Engine*> takers_;
};

// The last resort of every back end: one multiply-add at a time, exactly, and in order of k.
std::unique_ptr<Engine> multiply_add_engine();

// Puts the operands of Mmas into shared memory, where their engines would rather read them from there.
void stage_operands(const Lowering& lowering);

// Replaces each Mma with its engine's instructions, between a Split and a Join.
void lower_mma(const Lowering& lowering);

}  // namespace safecuda::codegen
