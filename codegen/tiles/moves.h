// The operations that only move elements. Each takes tiles in any layouts and finds the cheapest way: renaming
// registers, shuffles within warps, or an exchange. A `result` gives the shape and layout that are wanted.
#pragma once

#include "codegen/tiles/exchange.h"

namespace safecuda::codegen {

Registers relayout(const Mover& mover, const Tile& tile, const ir::Layout& layout);
Registers reshape(const Mover& mover, const Tile& tile, const Tile& result);
Registers broadcast(const Mover& mover, const Tile& tile, const Tile& result);
Registers concatenate(const Mover& mover, const Tile& first, const Tile& second, int axis, const Tile& result);
Registers extract(const Mover& mover, const Tile& tile, std::span<const ir::OpId> origin, const Tile& result);

}  // namespace safecuda::codegen
