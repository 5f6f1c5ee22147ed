// The arguments of a tile's `store` or atomic: its indices, its value and its mask. A masked write is a
// scatter.
#pragma once

#include "frontend/tiles/values.h"

namespace safecuda::frontend {

struct Write {
  std::optional<ir::AtomicKind> atomic{};
  bool negates = false;
};

// Of any access, once their count is checked.
std::span<const Argument> indices_of(const BuiltinCall& call);
// It follows the indices and the value. Null if there is none.
const Argument* mask_of(Context& cx, const BuiltinCall& call);
// The value, in the array's type and that shape.
OpId written_tile(Context& cx, const BuiltinCall& call, const Write& write, const Shape& shape);
// The offsets with which a scatter covers a box of that shape, in an array of that rank.
std::vector<OpId> own_offsets(Context& cx, const Shape& shape, size_t rank, Span span);
// The offsets where the mask holds, and elsewhere ones that are clipped.
OpId masked_offsets(Context& cx, const Argument& mask, OpId offsets, Span span);

}  // namespace safecuda::frontend
