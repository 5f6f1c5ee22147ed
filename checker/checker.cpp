#include "checker/checker.h"

#include <fmt/format.h>

#include <charconv>

#include "base/error.h"
#include "checker/accept/proof.h"
#include "checker/algebra/choose_lemmas.h"
#include "checker/explain/examples.h"
#include "checker/missing_facts.h"
#include "checker/place/place.h"
#include "checker/positions/positions.h"

namespace safecuda::checker {
namespace {

constexpr Advisor kAdvisor{guess_invariants,
                           {pin_factors, choose_lemmas},
                           needs_uniform_gaps,
                           with_shared_layout,
                           can_run,
                           place_barriers,
                           guess_writers,
                           guess_seats,
                           guess_shares,
                           guess_sources,
                           refutation,
                           convincing_example,
                           review_example};

// A limit that is met on the way to an example, or to a position, is an error like any other.
void within_limits(const Analysis& analysis, Reporter& reporter, const std::function<void()>& work) {
  try {
    work();
  } catch (const TooLarge& limit) {
    reporter.explain(analysis, {claim::Tractable{limit}});
  }
}

// Comments that say whose question it is, and what each of its unknowns stands for.
std::string legend_of(std::string_view query, const Analysis& analysis) {
  constexpr std::array kRoles = {"parameter", "thread", "block",   "iteration", "last iteration",
                                 "loaded",    "taken",  "unknown", "variable"};
  constexpr std::string_view kDeclaration = "(declare-fun leaf";
  std::string legend = fmt::format("; About {:?}\n", analysis.function.name);
  for (size_t at = 0; (at = query.find(kDeclaration, at)) != query.npos;) {
    at += kDeclaration.size();
    LeafId id;
    std::from_chars(query.begin() + at, query.end(), id.index);
    const Leaf& leaf = analysis.terms[id];
    legend += fmt::format("; leaf{}: {} {:?}{}\n", id.index, kRoles.at(static_cast<size_t>(leaf.role)),
                          leaf.name, leaf.op ? fmt::format(", of %{}", leaf.op.index) : "");
  }
  return legend;
}

}  // namespace

void check(ir::Module& module, const Options& options, Diagnostics& diagnostics) {
  VerifiedModule verified(module);
  const Analysis* asking = nullptr;
  const auto dump = [&](std::string_view query) {
    options.on_query(legend_of(query, *asking).append(query));
  };
  Solver solver(options.on_query ? dump : QuerySink());
  Reporter reporter(diagnostics);
  PositionParameters kernels;
  for (ir::Function& function : module.functions) {
    const PositionFlow flow(function, kernels);
    if (function.kind == ir::FunctionKind::Kernel) kernels[function.name] = flow.parameters();
    Proof proof(function, options, kAdvisor, solver);
    const Analysis& analysis = *(asking = &proof.analysis());
    MissingFacts missing(analysis, verified, kernels);
    reporter.amend_with([&](const Point& at, Diagnostic& error) { missing.offer(at.op, error); });
    proof.run(find_relevant(function, flow.all()), verified);
    for (const Failure& failure : analysis.failures.all())
      within_limits(analysis, reporter, [&] { reporter.explain(analysis, failure); });
    if (function.stage != ir::Stage::Checked && diagnostics.error_count() == 0)
      throw InternalError("a function is not accepted, and no error says why");
    if (proof.is_complete())
      within_limits(analysis, reporter, [&] { check_positions(function, analysis, flow, reporter); });
    if (options.explain_checks && function.kind == ir::FunctionKind::Kernel && proof.is_complete())
      missing.explain_checks(function);
  }
}

std::vector<ir::Level> survey(ir::Module& module, const Options& options, Span asked) {
  std::vector<ir::Level> levels;
  Solver solver;
  Diagnostics ignored;
  Reporter reporter(ignored);
  for (ir::Function& function : module.functions) {
    Proof proof(function, options, kAdvisor, solver);
    const Analysis& analysis = proof.analysis();
    within_limits(analysis, reporter, [&] {
      proof.survey(find_relevant(function, {}));
      for (const UniformClaim& claim : analysis.trace.uniform_claims) {
        const ir::Op& op = function[claim.at.op];
        if (op.span == asked && !rules_out(analysis, variation(analysis, claim)))
          levels.push_back(op.info<ir::UniformInfo>().level);
      }
    });
  }
  return levels;
}

}  // namespace safecuda::checker
