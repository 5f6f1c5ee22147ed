// The proof of one function, and the one place where a function is accepted.
#pragma once

#include "checker/prove/proofs.h"

namespace safecuda::checker {

// A module that is well formed, and what the proofs of its functions share.
struct VerifiedModule {
  explicit VerifiedModule(const ir::Module& module);  // Throws ir::Malformed.
  ScratchClearing scratch;
};

class Proof {
 public:
  Proof(ir::Function& function, const Options& options, const Advisor& advisor, Solver& solver);

  // Proves and annotates the function, which is one of the module's. With no failure, it becomes Checked.
  void run(const std::vector<bool>& relevant, VerifiedModule& module);
  // Just the first steps of that: the trace, and the layout of shared memory.
  void survey(const std::vector<bool>& relevant);

  const Analysis& analysis() const { return analysis_; }
  bool is_complete() const { return is_complete_; }  // Every question was put, whatever its answer.

 private:
  void prove(const std::vector<bool>& relevant, ScratchClearing& scratch);

  ir::Function& function_;
  Terms terms_;
  Prover prover_;
  Trace trace_;
  TwoThreads threads_{terms_, trace_};
  Failures failures_;
  Analysis analysis_;
  bool is_complete_ = false;
};

}  // namespace safecuda::checker
