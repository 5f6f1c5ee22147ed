// The operations that combine elements along an axis. They work on one digit of the layout at a time: in
// registers, by shuffles, or through an exchange. Every copy of a result is computed alike, to the bit.
#pragma once

#include "codegen/tiles/exchange.h"

namespace safecuda::codegen {

// The axes that a Reduce or a Scan runs along.
AxisSet folded_axes(const ir::Function& kernel, const ir::Op& fold);

// The result has the operand's layout with those axes collapsed.
Tile reduce(const Mover& mover, ir::Op& reduction, const Tile& tile);

Registers scan(const Mover& mover, ir::Op& scan, const Tile& tile);

}  // namespace safecuda::codegen
