// Each thread's share of the tile operations, by the file that writes it.
#pragma once

#include "codegen/tiles/thread_code.h"

namespace safecuda::codegen {

// accesses.cpp moves a tile to or from an array.

// The most neighbours that one access of a tile's may take, in any layout.
int widest_tile_run(const Lowering& lowering, const Op& access);

// `tile` has no registers yet.
Registers load_tile(ThreadCode& code, const Op& load, const Tile& tile);

// For a StoreTile or an AtomicTile.
void store_tile(ThreadCode& code, const Op& store, const Tile& tile);

// indexed_accesses.cpp. For a Gather, which gives the registers of `tile`, or either scatter. The offsets are
// in its layout.
Registers access_at_offsets(ThreadCode& code, const Op& op, const Tile& tile,
                            std::span<const Registers> offsets);

// moves.cpp only moves elements. Each takes tiles in any layouts and finds the cheapest way: renaming
// registers, shuffles within warps, or an exchange. A `result` gives the shape and layout that are wanted.

Registers relayout(ThreadCode& code, const Tile& tile, const Layout& layout);
Registers reshape(ThreadCode& code, const Tile& tile, const Tile& result);
Registers broadcast(ThreadCode& code, const Tile& tile, const Tile& result);
Registers concatenate(ThreadCode& code, const Tile& first, const Tile& second, int axis, const Tile& result);
Registers extract(ThreadCode& code, const Tile& tile, Operands origin, const Tile& result);

// In picks.cpp. `places` are I32s in the result's layout.
Registers pick_along(ThreadCode& code, const Tile& tile, int axis, const Registers& places,
                     const Tile& result);

// Makes thread digits the highest register digits, so that each thread has the values of all those threads.
Tile pull(ThreadCode& code, Tile tile, const std::vector<size_t>& digits);

// The registers of the thread that differs in one digit, by that amount or by having that value.
enum class Addressing : uint8_t { Relative, Absolute };
Registers fetch(ThreadCode& code, const Tile& tile, size_t digit, Addressing addressing, int amount);

// folds.cpp and sort.cpp work along an axis, on one digit of the layout at a time: in registers, by shuffles,
// or through an exchange. Every copy of a result is computed alike, to the bit.

// These take and give a tile for each member, all in one layout. A reduction collapses the folded axes.
std::vector<Tile> reduce(ThreadCode& code, Op& reduction, const std::vector<Tile>& members);
std::vector<Tile> scan(ThreadCode& code, Op& scan, const std::vector<Tile>& members);

// The tile is in a `sorting_layout`, and its axis may have any length.
Registers sort(ThreadCode& code, const Tile& tile, int axis);

}  // namespace safecuda::codegen
