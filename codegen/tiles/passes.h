// The passes that turn a group's tiles into each thread's registers.
#pragma once

#include "codegen/interfaces/lowering.h"

namespace safecuda::codegen {

// Gives every tile a layout, with a Relayout where one value is wanted in two.
void assign_layouts(const Lowering& lowering);

// Replaces every tile with its registers, and every tile operation with each thread's share of it.
void expand_tiles(const Lowering& lowering);

}  // namespace safecuda::codegen
