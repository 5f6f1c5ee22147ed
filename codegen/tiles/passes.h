// The passes that turn a group's tiles into each thread's registers.
#pragma once

#include "codegen/interfaces/lowering.h"

namespace safecuda::codegen {

// Notes how many neighbours at a time the offsets of each gather, scatter and Copy name. A Copy that has too
// few for the hardware's becomes a Gather and a store.
void find_index_runs(const Lowering& lowering);

// Gives every tile a layout, with a Relayout where one value is wanted in two.
void assign_layouts(const Lowering& lowering);

// Replaces every tile with its registers, and every tile operation with each thread's share of it.
void expand_tiles(const Lowering& lowering);

}  // namespace safecuda::codegen
