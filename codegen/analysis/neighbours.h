// Which accesses lie side by side, so that they may merge into a wide one.
#pragma once

#include "codegen/analysis/vocabulary.h"

namespace safecuda::codegen {

// The most trips of a loop that is unrolled or copied so that its accesses merge.
inline constexpr int kMaxMergedTrips = 32;

// Whether it is a For of one to that many trips, whose counter takes the same values whenever it runs.
bool is_short_loop(const Function& kernel, OpId id);

// Whether it starts at a number from memory that may differ between the lanes of a warp, as over a sparse
// row.
bool starts_at_own_data(const Function& kernel, const CountedLoop& loop);

// The counted loops whose every trip moves an access to global or shared memory by less than a wide one.
std::vector<OpId> loops_over_neighbours(const Function& kernel, const Op& access);

// What the aligned variant of a lowered kernel assumes, for its wide accesses and for those that may merge.
AlignmentNeeds alignment_needs(const Function& kernel);

}  // namespace safecuda::codegen
