// What is known of a Box, which decides how widely it can be read and written.
#pragma once

#include "codegen/analysis/vocabulary.h"

namespace safecuda::codegen {

// The Box of a tile access, and the attribute of a Box's Array.
inline const Op& box_of(const Function& kernel, const Op& access) {
  return kernel[tile_access_parts(kernel, access).box];
}
inline const ArrayInfo& array_info(const Function& kernel, const Op& box) {
  return kernel[box_parts(kernel, box).array].info<ArrayInfo>();
}

// The Shared that holds an Array or a Box, directly or through a Slot. Other memory has none.
OpId shared_storage_of(const Function& kernel, OpId view);

// A power of two, at most 2^20, that divides an integer wherever it is computed.
int64_t known_multiple(const Function& kernel, OpId value);

// The most neighbours along the last dimension that one access can take: a power of two, of at most
// kWideAccessBytes in all, such that every run that starts a multiple of it past the origin is contiguous and
// aligned. The aligned variant assumes it of a Buffer's base and of its strides that are not constant;
// `alignment_needs` finds what was used.
int widest_run(const Function& kernel, Variant variant, const Op& box);

// Whether each such run of `count` elements is clipped either whole or not at all.
bool clips_whole_runs(const Function& kernel, Variant variant, const Op& box, int count);

// The same of runs that start at a multiple of `count`, wherever they lie.
bool has_edges_in_step(const Function& kernel, Variant variant, const Op& box, int count);

// Whether the box is known to stay within its bounds along one dimension of its Array: at the low end, and at
// the high end.
bool stays_above_low(const Function& kernel, const Op& box, size_t dimension);
bool stays_below_high(const Function& kernel, const Op& box, size_t dimension);

// Whether its bounds are the Array's, so that it is harmless wherever it lies.
bool is_whole_array(const Function& kernel, const Op& box);

// Whether only the Array's own edges clip it, as they would for TMA. The guard is not looked at.
bool is_bounded_by_array(const Function& kernel, const Op& box);

}  // namespace safecuda::codegen
