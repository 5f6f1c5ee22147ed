// The words for a pipeline that may deadlock, or whose users do not suit it.
#include <fmt/format.h>

#include "base/error.h"
#include "checker/explain/examples.h"
#include "checker/explain/words.h"

namespace safecuda::checker {
namespace {

std::string slots(Wide count) { return fmt::format("{} slot{}", count, count == 1 ? "" : "s"); }

const ir::PipelineInfo& ring_info(const Analysis& a, ir::OpId ring) {
  return a.function[ring].info<ir::PipelineInfo>();
}

Span span_of(const Analysis& a, const Endpoint& end) {
  return a.function[end.uses.empty() ? end.ring : end.uses.back()].span;
}

std::string who(const Analysis& a, const Endpoint& end) {
  const std::string what = end.invoke ? a.function[end.invoke].info<ir::InvokeInfo>().what : "its group";
  return end.repetition ? fmt::format("group {} of {}", *end.repetition, what) : what;
}

Diagnostic about_ring(const Analysis& a, ir::OpId ring, Diagnostic error) {
  const Span declaration = a.function[ring].span;
  if (error.span != declaration)
    error.notes.push_back({declaration, fmt::format("a ring of {}", slots(ring_info(a, ring).depth))});
  return error;
}

// A model may give any value to what the checker does not follow. Then only the first trips will do.
Witness true_example(const Analysis& a, const Failure& failure, claim::Counts counts) {
  if (!has_untracked_value(a, counts.all))
    return {a, failure.question, counts.were_examined ? failure.model : examine(a, failure.question).model};
  const Question early{in_first_trips(a, failure.question.fault), failure.question.facts};
  const bool is_promising = !has_untracked_value(a, in_first_trips(a, counts.all)) &&
                            a.prover.decide(early.fault, early.facts, Effort::Quick) == Verdict::Possible;
  return {a, early, is_promising ? examine(a, early).model : std::nullopt};
}

Diagnostic unproved(const Analysis& a, const Failure& failure, claim::Counts counts, std::string_view doubt) {
  Diagnostic error{Code::Unproved, a.function[failure.at.op].span,
                   fmt::format("the checker cannot rule out that {}", doubt)};
  if (has_untracked_value(a, counts.all))
    error.remarks = {
        "a count depends on what a slot holds, which the checker follows only from one thread's store in the "
        "same iteration, or on a loop's variable with no closed form"};
  error.remarks.emplace_back("give the producer and the consumers the same loops, on the same values");
  return error;
}

std::string describe_wait(const Analysis& a, const Progress& own, std::span<const Progress> ends,
                          Witness& witness) {
  std::optional<Wide> slowest;
  for (const Progress& other : ends) {
    if (other.end.faces(own.end))
      slowest = std::min(slowest.value_or(kUnbounded), witness.value(other.handed));
  }
  const Wide mine = witness.value(own.handed);
  const Wide theirs = slowest.value_or(0);
  const bool produces = own.end.produces;
  return fmt::format("{} waits for {} slot of `{}`, with {} produced and {} consumed", who(a, own.end),
                     produces ? "a free" : "a full", ring_info(a, own.end.ring).name,
                     produces ? mine : theirs, produces ? theirs : mine);
}

}  // namespace

Diagnostic describe(const Analysis& a, Failure& failure, const claim::BlocksAgree& claim) {
  const ir::Op& op = a.function[failure.at.op];
  const std::string& name = ring_info(a, claim.ring).name;
  if (claim.shared != claim.ring) {
    return about_ring(
        a, claim.shared,
        {.code = Code::Unproved,
         .span = op.span,
         .message = fmt::format("the blocks that share `{}` may use `{}` differently, and the checker cannot "
                                "rule out a deadlock",
                                ring_info(a, claim.shared).name, name),
         .remarks = {"give every block the same steps, and put the condition inside the body"}});
  }
  Witness witness(a, failure.question, failure.model);
  Diagnostic error{
      .code = Code::Divergence,
      .span = op.span,
      .message = fmt::format(
          "only some blocks of the cluster may reach this `{}`, and the rings of `{}` advance together",
          ir::traits_of(op.kind).name, name),
      .label = witness ? witness.parting() : "the solver could not show that the blocks agree",
      .remarks = {"give every block the same number of steps: a `copy` from outside its array reads zeros"}};
  if (failure.at.op != claim.ring) error.notes.push_back({a.function[claim.ring].span, "the pipeline"});
  if (witness) witness.illustrate_unless_overflow(error);
  return error;
}

Diagnostic describe(const Analysis& a, Failure& /*failure*/, const claim::OneUser& claim) {
  const auto& [other, end] = claim;
  return about_ring(
      a, end.ring,
      {.code = Code::Resource,
       .span = span_of(a, end),
       .message = fmt::format(fmt::runtime(end.produces ? "`{}` has more than one producer"
                                                        : "two groups that share threads consume `{}`"),
                              ring_info(a, end.ring).name),
       .label = who(a, end),
       .notes = {{span_of(a, other), who(a, other)}},
       .remarks = {end.produces
                       ? "let one group fill it, in a pattern that does not repeat"
                       : "consume it at one level, and `invoke` the narrower groups inside the body"}});
}

Diagnostic describe(const Analysis& a, Failure& failure, const claim::Balanced& claim) {
  const auto& [producer, consumer, counts] = claim;
  const ir::PipelineInfo& ring = ring_info(a, producer.end.ring);
  Witness witness = true_example(a, failure, counts);
  if (!witness)
    return unproved(a, failure, counts,
                    fmt::format("`{}` is produced and consumed different numbers of times", ring.name));
  const Wide filled = witness.value(producer.handed);
  const Wide taken = witness.value(consumer.handed);
  const Progress& shown = taken > filled ? consumer : producer;
  const Endpoint& other = taken > filled ? producer.end : consumer.end;
  const std::string name = who(a, shown.end);
  Diagnostic error{
      .code = Code::Deadlock,
      .span = span_of(a, shown.end),
      .message = fmt::format("`{}` may be produced {} time{} and consumed {} time{}", ring.name, filled,
                             filled == 1 ? "" : "s", taken, taken == 1 ? "" : "s"),
      .label =
          taken > filled
              ? fmt::format("{} waits for slot {}, counting from 0, which never comes", name, filled)
          : filled > taken + ring.depth
              ? fmt::format("{} waits for room for slot {}, counting from 0, which never comes", name,
                            taken + ring.depth)
              : fmt::format("{} fills slot {}, counting from 0, which is never handed back", name, taken),
      .remarks = {"each consumer takes every slot: give both sides the same loops and conditions"}};
  if (!other.uses.empty())
    error.notes.push_back(
        {span_of(a, other), fmt::format("{} stops after {}", who(a, other), slots(std::min(filled, taken)))});
  witness.illustrate(error);
  if (!shown.uses.empty()) failure.at = shown.uses.back()->at;
  return about_ring(a, producer.end.ring, std::move(error));
}

Diagnostic describe(const Analysis& a, Failure& failure, const claim::NoDeadlock& claim) {
  Witness witness = true_example(a, failure, claim.counts);
  if (!witness)
    return unproved(a, failure, claim.counts,
                    fmt::format("the users of `{}` wait for each other", ring_info(a, failure.at.op).name));
  std::vector<Note> waits;
  for (const Progress& own : claim.ends) {
    for (const SlotUse* use : own.uses) {
      if (use->at.position != witness.value(own.waits_in)) continue;
      if (waits.empty()) failure.at = use->at;
      waits.push_back({a.function[use->at.op].span, describe_wait(a, own, claim.ends, witness)});
    }
  }
  if (waits.empty()) throw InternalError("a deadlock has no group that waits");
  const ir::Op& op = a.function[failure.at.op];
  Diagnostic error{Code::Deadlock,
                   op.span,
                   fmt::format("this `{}` may wait forever", ir::traits_of(op.kind).name),
                   waits.front().message,
                   {waits.begin() + 1, waits.end()}};
  error.remarks = {waits.size() > 1 ? "use the rings in the same order on both sides, or give them more slots"
                   : op.kind == ir::OpKind::Produce
                       ? "no other group can go on meanwhile: consume earlier, or give the ring more slots"
                       : "no other group can go on meanwhile: produce the slot before this"};
  witness.illustrate(error);
  return about_ring(a, op.operand(), std::move(error));
}

}  // namespace safecuda::checker
