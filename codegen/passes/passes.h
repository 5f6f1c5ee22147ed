// The passes that work on one thread's code, or on the kernel's shared memory as a whole.
#pragma once

#include "codegen/interfaces/lowering.h"

namespace safecuda::codegen {

// Removes what spoke only to the checker, and replaces each proved Check with `true`. The Gaps between uses
// of shared memory stay, for `place_shared_memory`.
void drop_markers(const Lowering& lowering);

// Forwards variables, folds constants, and gives equal expressions one value.
void simplify(const Lowering& lowering);

// Lays shared memory out again if lowering added to it, orders the uses that share bytes, and removes the
// Gaps.
void place_shared_memory(const Lowering& lowering);

// Writes the zeros that shared memory starts with. The checker has put the barriers around them.
void clear_shared(const Lowering& lowering);

// Gives a counted loop a second copy, without the checks that one test before it shows to pass.
void hoist_checks(const Lowering& lowering);

// Gives a loop over a sparse row a second copy, which loads aligned runs of elements.
void widen_ragged_loops(const Lowering& lowering);

// Gives a short loop with a guarded tail a second copy, with no guards, for the threads that make every
// trip. The accesses of that copy are unconditional, so they can merge.
void split_full_trips(const Lowering& lowering);

// Gives a short loop a second copy for where the sizes in its indices turn out to keep its accesses aligned.
void split_aligned_runs(const Lowering& lowering);

// Asks for full unrolling where it lets accesses merge, or keeps a local array in registers.
void choose_unrolling(const Lowering& lowering);

// Removes values that nothing uses.
void remove_dead_code(const Lowering& lowering);

}  // namespace safecuda::codegen
