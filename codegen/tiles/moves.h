// The operations that only move elements. Each takes tiles in any layouts and finds the cheapest way:
// renaming registers, shuffles within warps, or an exchange. A `result` gives the shape and layout that are
// wanted.
#pragma once

#include "codegen/tiles/exchange.h"

namespace safecuda::codegen {

Registers relayout(const Mover& mover, const Tile& tile, const ir::Layout& layout);
Registers reshape(const Mover& mover, const Tile& tile, const Tile& result);
Registers broadcast(const Mover& mover, const Tile& tile, const Tile& result);
Registers concatenate(const Mover& mover, const Tile& first, const Tile& second, int axis,
                      const Tile& result);
Registers extract(const Mover& mover, const Tile& tile, std::span<const ir::OpId> origin, const Tile& result);

// Makes thread digits the highest register digits, so that each thread has the values of all those threads.
Tile pull(const Mover& mover, Tile tile, const std::vector<size_t>& digits);

// The registers of the thread that differs in one digit, by that amount or by having that value.
enum class Source : uint8_t { Relative, Absolute };
Registers fetch(const Mover& mover, const Tile& tile, size_t digit, Source source, int amount);

}  // namespace safecuda::codegen
