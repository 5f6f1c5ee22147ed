#include "checker/accept/proof.h"

#include "base/error.h"
#include "checker/accept/annotate.h"
#include "checker/prove/proofs.h"
#include "checker/trace/tracer.h"
#include "ir/verify/verifier.h"

namespace safecuda::checker {
namespace {

ScratchClearing after_verifying(const ir::Module& module) {
  ir::verify(module);
  return ScratchClearing(module);
}

}  // namespace

VerifiedModule::VerifiedModule(const ir::Module& module) : scratch(after_verifying(module)) {}

Proof::Proof(ir::Function& function, const Options& options, const Advisor& advisor, Solver& solver)
    : function_(function),
      prover_(terms_, solver, advisor.heuristics),
      analysis_{function, options, advisor, terms_, prover_, trace_, threads_, failures_} {}

void Proof::run(const std::vector<bool>& relevant, VerifiedModule& module) {
  // At any later stage, it could state facts that nothing here would prove.
  ir::require_stage("check", ir::Stage::Source, function_);
  try {
    prove(relevant, module.scratch);
  } catch (const TooLarge& limit) {
    failures_.add({claim::Tractable{limit}});
  }
  if (is_complete_ && failures_.empty()) function_.stage = ir::Stage::Checked;
}

void Proof::survey(const std::vector<bool>& relevant) {
  Tracer(function_, relevant, analysis_.advisor.guess_invariants, terms_, prover_, trace_).run();
  lay_out_shared_memory(function_, analysis_);
}

// A Definition is never run, and its pointers have no extents: each inlined call has its bounds proved.
void Proof::prove(const std::vector<bool>& relevant, ScratchClearing& scratch) {
  const bool is_run = function_.kind != ir::FunctionKind::Definition;
  if (is_run) prove_arrays(function_, failures_);
  if (!failures_.empty()) return;
  survey(relevant);
  if (!analysis_.advisor.can_run(analysis_)) return;

  Results results;
  if (prove_uniformity(analysis_)) {
    state_relayed_values(analysis_);
    state_tickets(analysis_);
    results.pipelines = prove_pipelines(analysis_);
  }
  results.checks = prove_obligations(analysis_);
  const std::set<ir::OpId> cleared = shared_to_clear(analysis_);
  results.barriers = prove_races(analysis_, cleared);
  results.overwritten = scratch.overwritten(analysis_);
  for (const Clearing& clearing : trace_.clearings) {
    if (!cleared.contains(clearing.before.at.op)) results.overwritten.push_back(clearing.before.at.op);
  }
  // A front end's own obligations have better words for these faults, so they come first.
  if (is_run && failures_.empty()) {
    prove_groups(analysis_);
    prove_bounds(analysis_);
    prove_counters(analysis_);
  }

  // In a rejected kernel, the barriers around a clearing could hide the race from a replay of its example.
  if (!failures_.empty())
    std::erase_if(results.barriers, [](const Barrier& barrier) { return !barrier.cause; });
  annotate(function_, trace_, results);
  is_complete_ = true;
}

}  // namespace safecuda::checker
