// The proofs about one function. Each records what it cannot show in the analysis's failures.
#pragma once

#include "checker/prove/analysis.h"

namespace safecuda::checker {

// obligations.cpp
// False if nothing satisfies the function's conditions, so that all else would be vacuous.
bool prove_satisfiable(const Analysis& analysis);

struct SettledCheck {
  ir::OpId check;
  bool proved = false;  // These are as in ir::CheckInfo.
  bool on_data = false;
};
std::vector<SettledCheck> prove_obligations(const Analysis& analysis);

// uniformity.cpp
// Part of the group reaches the place and part does not, or they differ there in one of the values.
Question divergence(const Analysis& analysis, const Collective& place, const std::vector<Term>& values = {});

// Two threads with one key differ in the value, or in whether they assign it.
Question variation(const Analysis& analysis, const UniformClaim& claim);

// Of each collective, and of each value with a level. True if no collective may diverge.
bool prove_uniformity(const Analysis& analysis);

// pipelines/
// What lowering may do with them.
struct PipelineFreedoms {
  std::vector<ir::OpId> lagging_rings;
  std::vector<ir::OpId> multicasts;
};

// Control must be known to be uniform.
PipelineFreedoms prove_pipelines(const Analysis& analysis);

// clearing/. Shared memory and scratch start as zero, but need no clearing where no read could tell.
// The Shared storage that must be cleared after all, and so be declared by its whole group.
std::set<ir::OpId> shared_to_clear(const Analysis& analysis);

// What kernels do to the arrays that host functions give them. Kernels come before the functions that launch
// them.
class ScratchClearing {
 public:
  explicit ScratchClearing(const ir::Module& module);

  // Of a kernel, learns which arrays it fills without reading. Of a host function, gives the scratch that
  // needs no clearing.
  std::vector<ir::OpId> overwritten(const Analysis& analysis);

 private:
  using Argument = std::pair<std::string, size_t>;  // A kernel, and one of its parameters.

  std::map<std::string, const ir::Plan*> kernels_;
  std::set<Argument> given_scratch_;
  std::set<Argument> filled_;
};

// races/
Barriers written_barriers(const Analysis& analysis);

// Gives the barriers that the proof counts on and the ir lacks. Shared memory must have been laid out.
Barriers prove_races(const Analysis& analysis, std::set<ir::OpId> cleared);

// arrays.cpp and bounds.cpp, from the ir alone and whatever Checks a front end wrote.
// Each Array lies in its storage, and no two elements share a byte. It needs no trace, which reads the
// tables.
void prove_arrays(const ir::Function& function, Failures& failures);

// Each access lies in its Array, the threads agree on each Box, and each Invoke makes the groups by which
// shared memory is laid out.
void prove_bounds(const Analysis& analysis);

}  // namespace safecuda::checker
