#include "checker/explain/explain.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "checker/explain/giving_up.h"
#include "checker/explain/words.h"

namespace safecuda::checker {
namespace {

Diagnostic describe(const Analysis& a, Failure& failure, claim::Plain claim) {
  const ir::Op* op = failure.at.op ? &a.function[failure.at.op] : nullptr;
  switch (claim) {
    case claim::Plain::CanRun:
      return {
          .code = op ? op->info<ir::RequireInfo>().code : Code::Contract,
          .span = op ? op->span : a.function.span,
          .message =
              fmt::format("nothing satisfies the conditions of `{}`, so it can never run", a.function.name),
          .remarks = {
              "its `requires` must agree with itself, and with extents and a grid that are not negative"}};
    case claim::Plain::ArrayFits:
      return {Code::Bounds, op->span,
              fmt::format("`{}` may leave its memory, or overlap itself or another array",
                          op->info<ir::ArrayInfo>().name)};
    case claim::Plain::InvokeIsAsSaid:
      return {Code::Resource, op->span,
              fmt::format("the threads of {} may not follow its pattern", op->info<ir::InvokeInfo>().what)};
    case claim::Plain::GroupExists:
      return {Code::Resource, op->span, "its scope and the launch do not give this the group that it needs"};
    case claim::Plain::CounterOnlyGrows:
      return {Code::Race, op->span,
              "this counter may not start at 0, or may be changed by more than takes of 0 to 2^40"};
    case claim::Plain::BoxIsUniform:
      return {Code::Level, op->span, "the threads of the group may differ on where this tile lies"};
    case claim::Plain::Converges:
    case claim::Plain::StartsTogether: break;
  }
  return describe_divergence(a, failure, claim);
}

Diagnostic describe(const Analysis& a, Failure& failure, const claim::Holds& claim) {
  const ir::Op& op = a.function[failure.at.op];
  const ir::Message& pieces = ir::obligation_parts(op).message;
  Witness witness(a, failure.question, failure.model);
  Diagnostic error{Code::Bounds, op.span,
                   witness ? witness.message(pieces, claim.obligation->shown)
                           : fmt::format("the checker cannot rule out that {}", fmt::join(pieces, "?"))};
  const auto advise = [&](const Note& note, const std::string& fix) {
    if (note.span.file) error.notes.push_back(note);
    if (!fix.empty()) error.remarks.push_back(fix);
  };
  if (const auto* info = std::get_if<ir::RequireInfo>(&op.attribute)) {
    error.code = info->code;
    advise(info->origin, info->fix);
  } else {
    error.label = "in " + witness.first_thread();
    advise({op.info<ir::CheckInfo>().view, "through this view"}, op.info<ir::CheckInfo>().fix);
  }
  if (witness) witness.illustrate(error);
  if (!witness) explain_giving_up(a, failure, {"this can happen", {claim.obligation->claim}}, error);
  return error;
}

Diagnostic describe(const Analysis& a, Failure& failure, const claim::NeedsNoCheck& claim) {
  const ir::Op& op = a.function[failure.at.op];
  const auto& info = op.info<ir::CheckInfo>();
  if (info.kind == ir::CheckKind::Assert)
    return denied_check(op.span, "it does not follow from the parameters' conditions");
  if (claim.on_data) return denied_check(op.span, "it depends on data, or on a value that is not tracked");
  Diagnostic error = denied_check(op.span, fmt::format("in case {}", fmt::join(info.message, "?")));
  error.remarks = {"a test with an `if` just before it needs no proof"};
  const Term tested = a.trace.value(ir::obligation_parts(op).condition);
  explain_giving_up(a, failure, {"the check can fail", {tested}}, error);
  return error;
}

Diagnostic describe(const Analysis& a, Failure& failure, const claim::InBounds& claim) {
  const std::string& array = a.function[claim.touch->memory.array].info<ir::ArrayInfo>().name;
  Witness witness(a, failure.question, failure.model);
  Diagnostic error{witness ? Code::Bounds : Code::Unproved, a.function[failure.at.op].span,
                   fmt::format("this access may leave `{}`, and no check guards it", array),
                   witness ? "in " + witness.first_thread() : ""};
  if (!witness) explain_giving_up(a, failure, {"the index is in range", claim.touch->coordinates}, error);
  if (witness) witness.illustrate(error);
  return error;
}

Diagnostic describe(const Analysis& /*a*/, Failure& /*failure*/, const claim::FitsSharedMemory& claim) {
  return claim.overrun;
}

Diagnostic describe(const Analysis& a, Failure& /*failure*/, const claim::Tractable& claim) {
  return {.code = Code::Limit,
          .span = a.function.span,
          .message = fmt::format("`{}` is too much for the checker: {}", a.function.name, claim.limit.what()),
          .remarks = {"split it into smaller kernels, or simplify its indices and conditions"}};
}

}  // namespace

Diagnostic denied_check(Span span, std::string reason) {
  return {.code = Code::Unproved,
          .span = span,
          .message = "this needs a run-time check, which --deny-runtime-checks forbids",
          .label = std::move(reason),
          .remarks = {"test it with an `if` first, or state what is known with `requires`"}};
}

void Reporter::explain(const Analysis& analysis, Failure failure) {
  Diagnostic error =
      std::visit([&](const auto& claim) { return describe(analysis, failure, claim); }, failure.claim);
  report(analysis.function, failure.at, std::move(error));
}

void Reporter::report(const ir::Function& function, const Point& at, Diagnostic diagnostic) {
  if (!at.context) return diagnostics_.report(std::move(diagnostic));
  if (shown_.contains({diagnostic.code, diagnostic.span})) return;
  if (amend_) amend_(at, diagnostic);
  std::span<const ir::OpId> calls = at.context->calls;
  if (function.kind == ir::FunctionKind::Definition && !calls.empty()) calls = calls.subspan(1);
  const auto checked_alone = [&](ir::OpId call) { return function[call].info<ir::CallInfo>().checked_alone; };

  if (!calls.empty()) {
    const ir::Op& call = function[calls.front()];
    const std::string label = fmt::format("in this call to `{}`", call.info<ir::CallInfo>().name);
    if (std::ranges::any_of(calls, checked_alone)) {
      const std::string here = diagnostic.label.empty() ? "here" : diagnostic.label;
      diagnostic.notes.insert(diagnostic.notes.begin(), {diagnostic.span, here});
      diagnostic.span = call.span;
      diagnostic.label = label;
    } else {
      diagnostic.notes.push_back({call.span, label});
    }
  }
  if (shown_.insert({diagnostic.code, diagnostic.span}).second) diagnostics_.report(std::move(diagnostic));
}

}  // namespace safecuda::checker
