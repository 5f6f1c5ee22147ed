// What the checker's passes share while they work on one function.
#pragma once

#include "base/options.h"
#include "checker/prover.h"
#include "checker/reporter.h"
#include "checker/two_threads.h"

namespace safecuda::checker {

struct Analysis {
  ir::Function& function;
  const Options& options;
  Terms& terms;
  Prover& prover;
  const Trace& trace;
  TwoThreads& threads;
  Reporter& reporter;
};

}  // namespace safecuda::checker
