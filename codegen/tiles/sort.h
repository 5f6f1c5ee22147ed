// Sorts a tile along an axis of any length.
#pragma once

#include "codegen/tiles/exchange.h"

namespace safecuda::codegen {

// A layout whose digits along the axis are powers of two, as `sort` needs.
ir::Layout sorting_layout(const ir::Shape& shape, int axis, const Group& group);
Registers sort(const Mover& mover, const Tile& tile, int axis);

}  // namespace safecuda::codegen
