// The passes that rewrite a kernel's body. They leave its setup alone, since the plan refers to it.
#pragma once

#include "ir/function.h"

namespace safecuda::codegen {

// Removes what spoke only to the checker, and replaces each proved Check with `true`.
void drop_markers(ir::Function& kernel);

// Replaces each read of a variable with its value, where no control stands between them. That includes the
// results of simple calls, so an index is as clear to later passes as if its helper were written out.
void forward_variables(ir::Function& kernel);

// Folds constants, and gives equal expressions one value.
void simplify(ir::Function& kernel);

// Gives a short loop with a guarded tail a second copy, with no guards, for the threads that make every
// trip. The accesses of that copy are unconditional, so they can merge.
void split_full_trips(ir::Function& kernel);

// Asks for full unrolling where it lets accesses merge, or keeps a local array in registers.
void choose_unrolling(ir::Function& kernel);

// Removes values that nothing uses.
void remove_dead_code(ir::Function& kernel);

}  // namespace safecuda::codegen
