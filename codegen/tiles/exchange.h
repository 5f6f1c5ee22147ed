// Moves a tile's elements between threads through shared memory, in as many rounds as its size asks for.
#pragma once

#include "codegen/tiles/thread_code.h"

namespace safecuda::codegen {

// A tile that is written to the scratch or read from it.
struct Side {
  Tile tile;
  // I32s: where it lies in the exchange's space, if not at the start. Outside the space it reads zeros.
  Registers origin{};
};

struct Exchange {
  Shape space;
  std::vector<Side> sources;
  Side target;                // With no registers.
  bool within_warps = false;  // No warp reads what another wrote.
  bool reshapes = false;      // The target has a shape of its own, and the same row-major order.
  bool is_optional = false;   // There is another way, if shared memory has run out.
  // An I32 for each register of the target, if any: its coordinate along that axis.
  Registers places{};
  int axis = 0;
};

// Gives the target's registers, or none if it was optional and had no room.
Registers exchange(ThreadCode& code, const Exchange& exchange);

// One access of a thread to the scratch.
struct Transfer {
  const Tile* tile = nullptr;
  std::vector<int> numbers;  // Of its registers.
  OpId guard;
  OpId base;  // An I32, in elements like the rest.
  int offset = 0;
  Range places;  // Over all threads.
};

struct Transfers {
  int size = 0;
  std::vector<Transfer> writes{};
  std::vector<Transfer> reads{};
};

// Whether the side's register at that point lies within the space.
OpId is_in_space(ThreadCode& code, const Side& side, const Shape& space, const Point& point);

// Arranges the elements in the scratch.
Transfers plan_transfers(ThreadCode& code, const Exchange& exchange);

}  // namespace safecuda::codegen
