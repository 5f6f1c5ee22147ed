// Each thread's share of the operations that move a tile to or from an array.
#pragma once

#include "codegen/lowering.h"
#include "codegen/tiles/thread_code.h"

namespace safecuda::codegen {

// The most neighbours that one access of a LoadTile, StoreTile or AtomicTile may take, in any layout.
int widest_tile_run(const Lowering& lowering, const ir::Op& access);

// `tile` has no registers yet.
Registers load_tile(const Lowering& lowering, ThreadCode& code, const ir::Op& load, const Tile& tile);

// For a StoreTile or an AtomicTile.
void store_tile(const Lowering& lowering, ThreadCode& code, const ir::Op& store, const Tile& tile);

// The offsets are in the layout of `tile`.
Registers gather_tile(ThreadCode& code, const ir::Op& gather, const Tile& tile,
                      std::span<const Registers> offsets);
void scatter_tile(ThreadCode& code, const ir::Op& scatter, const Tile& tile,
                  std::span<const Registers> offsets);

}  // namespace safecuda::codegen
