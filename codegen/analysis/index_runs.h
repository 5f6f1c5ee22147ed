// What is known of tiles of offsets, which decides how widely a gather or a scatter can move its elements.
//
// In `gather(a, rows, 8 * k + iota<64>())` with `rows` of 32 x 1, each 8 neighbours along the last axis have
// one row, and columns that count up from a multiple of 8. So they are neighbours in memory too.
#pragma once

#include "codegen/analysis/vocabulary.h"

namespace safecuda::codegen {

struct IndexedRun {
  int length = 1;
  bool is_cut = false;  // By a mask. Otherwise each run is clipped whole or not at all.

  int whole() const { return is_cut ? 1 : length; }
};

// The most neighbours along the tiles' last axis that one access can take, as `widest_run` says of a box.
IndexedRun widest_indexed_run(const Function& kernel, Variant variant, const Op& box, Operands offsets);

}  // namespace safecuda::codegen
