// Where an element of a shared array is. A swizzle permutes the wide accesses of each row, in a pattern that
// repeats after kSwizzleRows, and a panel is aligned to the bytes of that many rows.
#pragma once

#include "codegen/interfaces/lowering.h"

namespace safecuda::codegen {

// TMA and a wgmma descriptor take an offset from before the swizzle's XOR.
enum class Xor : uint8_t { Applied, LeftOut };

// Appends the I32 offset, in bytes from the start of the Array's storage, of the element at I32 coordinates.
// Constants that were added to the coordinates come out as one last sum, so that the accesses of an unrolled
// loop share a few registers.
OpId add_shared_offset(Builder& b, OpId array, Operands coordinates, Xor swizzle = Xor::Applied);

// From one panel of a swizzled Array to the next.
int panel_bytes(const Function& kernel, const Op& array);

// Swizzles the shared arrays that Mmas read, and aligns their storage and slots.
void arrange_shared(const Lowering& lowering);

// Rewrites the accesses to swizzled arrays as accesses to their bytes.
void flatten_swizzles(const Lowering& lowering);

}  // namespace safecuda::codegen
