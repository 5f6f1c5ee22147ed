// Where an element of a shared array is, swizzled or not.
#pragma once

#include <span>

#include "ir/build/builder.h"

namespace safecuda::codegen {

// A swizzle repeats after this many rows, and a panel is aligned to their bytes.
inline constexpr int kSwizzleRows = 8;
// It moves chunks of this many bytes, which is also a row of `ldmatrix`.
inline constexpr int kChunkBytes = 16;

// Appends the I32 offset, in bytes from the start of the Array's storage, of the element at I32 coordinates.
// Constants that were added to the coordinates come out as one last sum, so that the accesses of an unrolled
// loop share a few registers.
ir::OpId add_shared_offset(ir::Builder& builder, ir::OpId array, std::span<const ir::OpId> coordinates);

// The same before the swizzle's XOR, which is what TMA and a wgmma descriptor take.
ir::OpId add_panel_offset(ir::Builder& builder, ir::OpId array, std::span<const ir::OpId> coordinates);

// From one panel of a swizzled Array to the next.
int panel_bytes(const ir::Function& kernel, const ir::Op& array);

// The Shared that holds an Array, directly or through a Slot. Other memory has none.
ir::OpId shared_storage_of(const ir::Function& kernel, const ir::Op& array);

}  // namespace safecuda::codegen
