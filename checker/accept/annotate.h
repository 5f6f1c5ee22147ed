// Writes what was proved into the ir. Nothing else of the trusted checker changes an operation.
#pragma once

#include "checker/prove/proofs.h"

namespace safecuda::checker {

// What the proofs add to the tracer's findings.
struct Results {
  PipelineFreedoms pipelines;
  std::vector<SettledCheck> checks;
  std::vector<ir::OpId> overwritten;  // Shared storage and scratch.
  Barriers barriers;
};

// Marks the Gaps where a barrier could stand, and adopts the advisor's layout of shared memory.
void lay_out_shared_memory(ir::Function& function, const Analysis& analysis);

void annotate(ir::Function& function, const Trace& trace, const Results& results);

}  // namespace safecuda::checker
