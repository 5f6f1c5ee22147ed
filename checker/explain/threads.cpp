// The words for threads that go different ways, or differ in a value.
#include <fmt/format.h>

#include "checker/explain/parting.h"
#include "checker/explain/words.h"

namespace safecuda::checker {
namespace {

using ir::OpKind;

// Shows where the second thread goes another way, and a parameter that varies.
void show_cause(const Analysis& a, const Point& at, Term value, Apart apart, Witness& witness,
                Diagnostic& diagnostic) {
  Terms& t = a.terms;
  const std::vector<Term> tests = t.conjuncts(at.condition);
  const auto failed =
      std::ranges::find_if(tests, [&](Term test) { return !witness.holds(a.threads.second(test, apart)); });
  const Term cause = failed == tests.end() ? value : *failed;
  if (failed != tests.end()) {
    if (const std::optional<Note> parting = find_parting(a, at, apart, witness))
      diagnostic.notes.push_back(*parting);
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

std::string name_of_collective(const ir::Op& op) {
  if (op.kind == OpKind::Barrier) return op.info<ir::BarrierInfo>().what;
  if (op.kind == OpKind::Arrive) return "`arrive`";
  if (op.kind == OpKind::Invoke) return op.info<ir::InvokeInfo>().what;
  if (op.kind == OpKind::Call) return fmt::format("the call to `{}`", op.info<ir::CallInfo>().name);
  if (ir::is_of(op.kind, ir::OpClass::Variable)) return "this assignment of a tile";
  if (ir::is_of(op.kind, ir::OpClass::Ring)) return fmt::format("this `{}`", ir::traits_of(op.kind).name);
  if (ir::is_tile_collective(op.kind)) return "this tile operation";
  return op.kind == OpKind::Shuffle ? "this shuffle" : "this vote";
}

std::string name_of(ir::Level level) {
  if (level.unit == ir::Unit::Grid) return "the grid";
  if (level.unit == ir::Unit::Block)
    return level.count == 1 ? "a block" : fmt::format("a group of {} blocks", level.count);
  if (level.count == kWarpSize) return "a warp";
  return level.count == kWarpgroupSize ? "a warpgroup" : fmt::format("a group of {} threads", level.count);
}

// `value` is the term in which the threads differ.
Diagnostic with_example(const Analysis& a, const Failure& failure, Term value, Diagnostic error) {
  Witness witness(a, failure.question, failure.model);
  if (!witness) {
    error.label = "the solver could not show that the threads agree";
    return error;
  }
  const Apart apart = failure.question.apart.value_or(Apart{});
  const std::string first = witness.first_thread();
  const std::string second = witness.second_thread();
  if (!witness.holds(a.threads.second(failure.at.condition, apart))) {
    error.label = witness.parting();
  } else if (a.terms.has(value, kData)) {
    error.label = fmt::format("it may differ between {} and {}", first, second);
  } else {
    error.label = fmt::format("it is {} in {}, and {} in {}", witness.value(value), first,
                              witness.value(a.threads.second(value, apart)), second);
  }
  show_cause(a, failure.at, value, apart, witness, error);
  witness.illustrate_unless_overflow(error);
  return error;
}

}  // namespace

Diagnostic describe_divergence(const Analysis& a, Failure& failure, claim::Plain claim) {
  const ir::Op& op = a.function[failure.at.op];
  Diagnostic error{Code::Divergence, op.span, {}};
  if (claim == claim::Plain::StartsTogether) {
    const auto& info = op.info<ir::InvokeInfo>();
    error.message = fmt::format("{} {}, and only part of the group around it may get here", info.what,
                                info.team != 0 ? "starts a team" : "uses a pipeline");
    error.remarks = {"move the condition inside the `invoke`"};
  } else if (op.kind == OpKind::Shared) {
    error.message =
        fmt::format("only part of its group may reach the declaration of `{}`, which must be cleared",
                    op.info<ir::StorageInfo>().name);
    error.remarks = {
        "a read may see that it starts as zero, so the whole group clears it: move it out of the condition, "
        "or write `= unwritten` after it"};
  } else {
    error.message = fmt::format("only part of its group may reach {}", name_of_collective(op));
    error.remarks = {
        "every thread of the group must take part: move it out of the condition, and guard only the work"};
  }
  return with_example(a, failure, failure.at.condition, std::move(error));
}

Diagnostic describe(const Analysis& a, Failure& failure, const claim::SameValue& claim) {
  const ir::Op& op = a.function[failure.at.op];
  const auto& info = op.info<ir::UniformInfo>();
  return with_example(
      a, failure, claim.uniform->value,
      {.code = Code::Level,
       .span = op.span,
       .message =
           fmt::format("{} must be the same throughout {}, and it may vary", info.what, name_of(info.level)),
       .remarks = {
           "compute it from values that the group shares, use `broadcast`, or declare a narrower level"}});
}

}  // namespace safecuda::checker
