#include "checker/checker.h"

#include <fmt/format.h>

#include "checker/clearing/clearing.h"
#include "checker/obligations.h"
#include "checker/pipelines/pipelines.h"
#include "checker/positions/positions.h"
#include "checker/races/races.h"
#include "checker/trace/tracer.h"
#include "checker/uniformity.h"
#include "ir/shared_memory.h"

namespace safecuda::checker {
namespace {

// Shared memory is reused across the gaps where a barrier could stand, which matters once it has two uses.
// Lowering also asks them whether a loop of products may hold barriers.
void mark_uniform_gaps(const Analysis& analysis) {
  int uses = 0;
  ir::walk(analysis.function, analysis.function.body, [&](ir::OpId id) {
    const ir::Op& op = analysis.function[id];
    uses += op.kind == ir::OpKind::Shared || op.kind == ir::OpKind::Mma ||
            (op.kind == ir::OpKind::Call && op.info<ir::CallInfo>().shared_budget);
  });
  if (uses < (ir::has_tiles_or_teams(analysis.function) ? 1 : 2)) return;
  for (const Collective& gap : analysis.trace.gaps) {
    analysis.function[gap.at.op].info<ir::GapInfo>().uniform = is_uniform(analysis, gap);
  }
}

void prove(const Analysis& analysis, const PositionFlow& flow, ScratchClearing& scratch) {
  if (!check_admissions(analysis)) return;
  if (check_uniformity(analysis)) check_pipelines(analysis);
  check_obligations(analysis);
  plan_shared_clearing(analysis);
  check_races(analysis);
  // In a rejected kernel, those barriers could hide the race from a replay of its example.
  if (analysis.reporter.count() == 0) fence_shared_clearing(analysis);
  scratch.plan(analysis);
  check_positions(analysis, flow);
}

using Step = std::function<void(const Analysis&, const PositionFlow&)>;

void analyse(ir::Function& function, const PositionFlow& flow, const Options& options, Solver& solver,
             Reporter& reporter, Diagnostics& diagnostics, const Step& step) {
  Terms terms;
  Prover prover(terms, solver);
  Trace trace;
  Tracer(function, flow, terms, prover, trace).run();

  TwoThreads threads(terms, trace);
  const Analysis analysis{function, options, terms, prover, trace, threads, reporter};
  mark_uniform_gaps(analysis);
  ir::lay_out_shared_memory(function, *options.target, diagnostics);
  step(analysis, flow);
}

void analyse(ir::Module& module, const Options& options, Diagnostics& diagnostics, const Step& step) {
  Solver solver(options.on_query);
  Reporter reporter(diagnostics);
  PositionOperands kernels;
  for (ir::Function& function : module.functions) {
    const PositionFlow flow(function, kernels);
    if (function.kind == ir::FunctionKind::Kernel) kernels[function.name] = flow.launch_operands();
    try {
      analyse(function, flow, options, solver, reporter, diagnostics, step);
    } catch (const TooLarge& limit) {
      diagnostics.report(
          {.code = Code::Limit,
           .span = function.span,
           .message = fmt::format("`{}` is too much for the checker: {}", function.name, limit.what()),
           .remarks = {"split it into smaller kernels, or simplify its indices and conditions"}});
    }
  }
}

}  // namespace

void check(ir::Module& module, const Options& options, Diagnostics& diagnostics) {
  ScratchClearing scratch(module);
  analyse(module, options, diagnostics,
          [&](const Analysis& analysis, const PositionFlow& flow) { prove(analysis, flow, scratch); });
}

std::vector<ir::Level> survey(ir::Module& module, const Options& options, Span asked) {
  std::vector<ir::Level> levels;
  Diagnostics ignored;
  analyse(module, options, ignored, [&](const Analysis& analysis, const PositionFlow& /*flow*/) {
    for (const UniformClaim& claim : analysis.trace.uniform_claims) {
      const ir::Op& op = analysis.function[claim.at.op];
      if (op.span == asked && !is_uniform(analysis, claim))
        levels.push_back(op.info<ir::UniformInfo>().level);
    }
  });
  return levels;
}

}  // namespace safecuda::checker
