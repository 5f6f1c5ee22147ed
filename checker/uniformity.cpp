#include "checker/uniformity.h"

#include <fmt/format.h>

#include "checker/witness.h"

namespace safecuda::checker {
namespace {

using ir::OpKind;

// A way for two threads to disagree.
struct Disagreement {
  Term fault;
  Apart apart;
};

Traits varying_traits(Apart apart) { return apart.block ? kThread | kBlock : kThread; }

Disagreement divergence(const Analysis& a, const Collective& place) {
  Terms& t = a.terms;
  const Group& group = place.group;
  const bool single = group.unit != ir::Unit::Grid && t.value_of(group.size) == Wide{1};
  const Apart apart{.block = group.unit != ir::Unit::Thread && !single};
  const Term open = t.without(place.at.condition, place.agreed);
  if ((single && group.unit == ir::Unit::Thread) || !t.has(open, varying_traits(apart)))
    return {t.boolean(false), apart};
  const Term fault =
      t.all({place.at.condition, a.threads.first_holds_second(group, apart),
             a.threads.second(place.agreed, apart), t.negation(a.threads.second(open, apart))});
  return {t.all({fault, a.threads.exit_axioms(fault)}), apart};
}

Disagreement variation(const Analysis& a, const UniformClaim& claim) {
  Terms& t = a.terms;
  const ir::Level level = a.function[claim.at.op].info<ir::UniformInfo>().level;
  const Apart apart{.block = level > ir::Level{ir::Unit::Block, 1}};
  const Term open = t.without(claim.at.condition, claim.since);
  if (level == ir::Level{} ||
      !(t.has(open, varying_traits(apart)) || t.has(claim.value, varying_traits(apart)))) {
    return {t.boolean(false), apart};
  }
  const auto same = [&](Term term) { return t.eq(term, a.threads.second(term, apart)); };
  const Term fault = t.all({claim.at.condition, a.threads.second(claim.since, apart), same(claim.key),
                            t.negation(t.all({a.threads.second(open, apart), same(claim.value)}))});
  return {t.all({fault, a.threads.exit_axioms(fault)}), apart};
}

bool ruled_out(const Analysis& a, const Point& at, const Disagreement& disagreement) {
  return a.terms.is(disagreement.fault, false) ||
         a.prover.decide(disagreement.fault, a.threads.facts(at, at, disagreement.apart), Effort::Full) ==
             Verdict::Impossible;
}

// Walks back from the disagreement to the test that the second thread fails, and to a parameter that varies.
void explain(const Analysis& a, const Point& at, Term value, Apart apart, Witness& witness,
             Diagnostic& diagnostic) {
  Terms& t = a.terms;
  Term cause = value;
  for (const Term conjunct : t.conjuncts(at.condition)) {
    if (witness.holds(a.threads.second(conjunct, apart))) continue;
    cause = conjunct;
    const auto origin = a.trace.origins.find(conjunct);
    if (origin == a.trace.origins.end()) continue;
    diagnostic.notes.push_back(
        {origin->second, fmt::format("{} goes another way here", witness.second_thread())});
    break;
  }
  for (const Term term : applications(t, cause, kParameter)) {
    const Leaf& leaf = t[t[term].leaf()];
    if (leaf.role != Role::Parameter || witness.value(term) == witness.value(a.threads.second(term, apart)))
      continue;
    const ir::Op& parameter = a.function[leaf.op];
    diagnostic.notes.push_back({parameter.span, "this parameter may differ from thread to thread"});
    diagnostic.remarks = {fmt::format("a parameter that should be uniform needs a level: `block:1 {} {}`",
                                      ir::name_of(parameter.type), leaf.name)};
    return;
  }
}

// Whether it had to. `describe` completes the diagnostic from the example.
bool report(const Analysis& a, const Point& at, const Disagreement& disagreement, Term value,
            Diagnostic diagnostic, const std::function<void(Witness&, Diagnostic&)>& describe) {
  if (ruled_out(a, at, disagreement)) return false;
  Witness witness(a, disagreement.fault, a.threads.facts(at, at, disagreement.apart), disagreement.apart);
  if (witness.verdict() == Verdict::Impossible) return false;
  if (witness.verdict() == Verdict::Possible) {
    describe(witness, diagnostic);
    explain(a, at, value, disagreement.apart, witness, diagnostic);
    // The threads do differ, even if only after a wrap, so the error keeps its code.
    Diagnostic illustrated = diagnostic;
    witness.illustrate(illustrated);
    if (illustrated.code == diagnostic.code) diagnostic = std::move(illustrated);
  } else {
    diagnostic.label = "the solver could not show that the threads agree";
  }
  a.reporter.report(a.function, at, std::move(diagnostic));
  return true;
}

bool is_tile_work(const ir::Op& op) {
  return op.kind == OpKind::Var || op.kind == OpKind::Set || ir::is_tile_collective(op.kind);
}

std::string name_of_collective(const ir::Op& op) {
  if (op.kind == OpKind::Barrier) return op.info<ir::BarrierInfo>().what;
  if (op.kind == OpKind::Invoke) return op.info<ir::InvokeInfo>().what;
  if (op.kind == OpKind::Call) return fmt::format("the call to `{}`", op.info<ir::CallInfo>().name);
  if (op.kind == OpKind::Var || op.kind == OpKind::Set) return "this assignment of a tile";
  if (ir::is_of(op.kind, ir::OpClass::Ring)) return fmt::format("this `{}`", ir::traits_of(op.kind).name);
  if (is_tile_work(op)) return "this tile operation";
  return op.kind == OpKind::Shuffle ? "this shuffle" : "this vote";
}

std::string name_of(ir::Level level) {
  if (level.unit == ir::Unit::Grid) return "the grid";
  if (level.unit == ir::Unit::Block)
    return level.count == 1 ? "a block" : fmt::format("a group of {} blocks", level.count);
  if (level.count == kWarpSize) return "a warp";
  return level.count == kWarpgroupSize ? "a warpgroup" : fmt::format("a group of {} threads", level.count);
}

void check_claim(const Analysis& a, const UniformClaim& claim) {
  const ir::Op& op = a.function[claim.at.op];
  const auto& info = op.info<ir::UniformInfo>();
  const Disagreement disagreement = variation(a, claim);
  report(a, claim.at, disagreement, claim.value,
         {.code = Code::Level,
          .span = op.span,
          .message = fmt::format("{} must be the same throughout {}, and it may vary", info.what,
                                 name_of(info.level)),
          .remarks =
              {"compute it from values that the group shares, use `broadcast`, or declare a narrower level"}},
         [&](Witness& witness, Diagnostic& diagnostic) {
           const std::string first = witness.first_thread();
           const std::string second = witness.second_thread();
           if (!witness.holds(a.threads.second(claim.at.condition, disagreement.apart))) {
             diagnostic.label = fmt::format("{} gets here, and {} does not", first, second);
           } else if (a.terms.has(claim.value, kData)) {
             diagnostic.label = fmt::format("it may differ between {} and {}", first, second);
           } else {
             diagnostic.label =
                 fmt::format("it is {} in {}, and {} in {}", witness.value(claim.value), first,
                             witness.value(a.threads.second(claim.value, disagreement.apart)), second);
           }
         });
}

}  // namespace

bool is_uniform(const Analysis& analysis, const Collective& place) {
  return ruled_out(analysis, place.at, divergence(analysis, place));
}

bool require_uniform(const Analysis& analysis, const Collective& place, std::string message,
                     std::string fix) {
  return !report(analysis, place.at, divergence(analysis, place), place.at.condition,
                 {.code = Code::Divergence,
                  .span = analysis.function[place.at.op].span,
                  .message = std::move(message),
                  .remarks = {std::move(fix)}},
                 [](Witness& witness, Diagnostic& diagnostic) {
                   diagnostic.label = fmt::format("{} gets here, and {} does not", witness.first_thread(),
                                                  witness.second_thread());
                 });
}

bool is_uniform(const Analysis& analysis, const UniformClaim& claim) {
  return ruled_out(analysis, claim.at, variation(analysis, claim));
}

bool check_uniformity(const Analysis& analysis) {
  // One condition gets one error, however many collectives stand under it.
  std::vector<const Collective*> divergent;
  for (const Collective& place : analysis.trace.collectives) {
    const auto is_around = [&](const Collective* earlier) {
      const ir::OpKind kind = analysis.function[earlier->at.op].kind;
      return (is_tile_work(analysis.function[place.at.op]) && earlier->at.condition == place.at.condition) ||
             (kind == OpKind::Call && std::ranges::count(place.at.context->calls, earlier->at.op) > 0) ||
             (kind == OpKind::Invoke &&
              analysis.trace.scopes[place.at.context->scope].invoke == earlier->at.op);
    };
    if (std::ranges::any_of(divergent, is_around) || is_uniform(analysis, place)) continue;
    const bool holds = require_uniform(
        analysis, place,
        fmt::format("only part of its group may reach {}",
                    name_of_collective(analysis.function[place.at.op])),
        "every thread of the group must take part: move it out of the condition, and guard only the work");
    if (!holds) divergent.push_back(&place);
  }
  for (const UniformClaim& claim : analysis.trace.uniform_claims) check_claim(analysis, claim);
  return divergent.empty();
}

}  // namespace safecuda::checker
