// Moves a tile's elements between threads through shared memory, in as many rounds as its size asks for.
#pragma once

#include "codegen/passes/scratch.h"
#include "codegen/tiles/thread_code.h"

namespace safecuda::codegen {

// The scratch of one attempt to expand a kernel. Attempts ask in the same order, so the second can be told
// what fitted in the first.
struct ScratchLedger {
  std::vector<int64_t> granted{};  // Empty in the first attempt, which takes the best.
  std::vector<ScratchWish> wishes{};
};

// One operation's means to move elements.
struct Mover {
  ThreadCode& code;
  ScratchLedger& ledger;
  std::string purpose;  // Names its scratch: "`sum`".
};

// A tile that is written to the scratch or read from it.
struct Side {
  Tile tile;
  // I32s: where it lies in the exchange's space, if not at the start. Outside the space it reads zeros.
  Registers origin{};
};

struct Exchange {
  ir::Shape space;
  std::vector<Side> sources;
  Side target;                // With no registers.
  bool within_warps = false;  // No warp reads what another wrote.
  bool reshapes = false;      // The target has a shape of its own, and the same row-major order.
  bool is_optional = false;   // There is another way, if shared memory has run out.
};

// Gives the target's registers, or none if it was optional and had no room.
Registers exchange(const Mover& mover, const Exchange& exchange);

}  // namespace safecuda::codegen
