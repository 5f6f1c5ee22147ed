// Where an element of a shared array is, swizzled or not.
#pragma once

#include <span>

#include "ir/builder.h"

namespace safecuda::codegen {

// Appends the I32 offset, in bytes from the start of the Array's storage, of the element at I32 coordinates.
ir::OpId add_shared_offset(ir::Builder& builder, ir::OpId array, std::span<const ir::OpId> coordinates);

// The same before the swizzle's XOR, which is what TMA and a wgmma descriptor take.
ir::OpId add_panel_offset(ir::Builder& builder, ir::OpId array, std::span<const ir::OpId> coordinates);

}  // namespace safecuda::codegen
