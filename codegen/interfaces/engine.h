// One way to carry out matrix products. Each Mma goes to the first engine that takes it.
#pragma once

#include "codegen/analysis/groups.h"
#include "codegen/interfaces/lowering.h"

namespace safecuda::codegen {

// An Mma, with what its surroundings ask of it.
struct Product {
  const Lowering* lowering;
  OpId mma;
  ThreadGroup group;
  int depth = 0;  // k
  Type sum = Type::Void;
  // Its result is folded along rows, or links it to another Mma, so each row had best stay in one warp.
  bool wants_whole_rows = false;
  bool assumes_staging = false;  // Operands may yet move to shared memory, and lie there as the engine likes.
};

struct ProductLayouts {
  Layout a;  // These two mean nothing for a Box.
  Layout b;
  Layout accumulator;  // And the result.
};

// Where an operand that is a tile comes from.
struct Provenance {
  bool is_loaded = false;
  bool is_reused = false;    // It is made outside a loop around the Mma.
  bool is_sum = false;       // It is computed from another Mma's result, and not transposed.
  bool is_unpacked = false;  // It is computed by element from shared memory and small tiles, in any layout.
};

// An engine serves one pass over one kernel, and keeps its plan for each product that it takes.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual bool take(const Product& product) = 0;

  virtual ProductLayouts layouts(OpId mma) const = 0;
  // Whether operand 0 or 1 is better read from shared memory.
  virtual bool wants_staged(OpId mma, int operand, const Provenance& provenance) const = 0;

  // Adds what its products need around them, while all are still Mmas.
  virtual void prepare() {}
  // Appends the instructions of one, and gives the tile of its sums.
  virtual OpId write(Builder& builder, OpId mma) = 0;
};

}  // namespace safecuda::codegen
