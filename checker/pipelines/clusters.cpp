#include "checker/pipelines/clusters.h"

#include <fmt/format.h>

#include <algorithm>

#include "checker/witness.h"

namespace safecuda::checker {
namespace {

using ir::OpKind;

constexpr Apart kOtherBlock{.block = true};

Term difference(const Analysis& a, const Point& at, int blocks, const std::vector<Term>& values) {
  Terms& t = a.terms;
  const auto theirs = [&](Term term) { return a.threads.second(term, kOtherBlock); };
  std::vector<Term> same;
  for (const Term conjunct : t.conjuncts(at.condition)) {
    if (t.has(conjunct, kBlock)) same.push_back(theirs(conjunct));
  }
  for (const Term value : values) {
    if (t.has(value, kBlock)) same.push_back(t.eq(value, theirs(value)));
  }
  const Term cluster = t.div(a.trace.block_id, blocks);
  const Term fault = t.all({at.condition, t.eq(cluster, theirs(cluster)),
                            t.eq(a.trace.thread, theirs(a.trace.thread)), t.negation(t.all(same))});
  return t.all({fault, a.threads.exit_axioms(fault)});
}

// Code that the race proof leaves out might touch anything.
bool has_unchecked_access(const ir::Function& function, const ir::Region& body) {
  bool found = false;
  ir::walk(function, body, [&](ir::OpId id) {
    const auto* access = std::get_if<ir::AccessInfo>(&function[id].attribute);
    const auto* copy = std::get_if<ir::CopyInfo>(&function[id].attribute);
    found |= (access && access->unsafe) || (copy && copy->unsafe) || function[id].kind == OpKind::Address;
  });
  return found;
}

// Each body has its own Arrays, so whatever touches the destination's is in the body.
bool fills_alone(const Analysis& a, const Access& fill, const Turn& body) {
  Terms& t = a.terms;
  const Apart apart{.iterations = true};
  const auto theirs = [&](Term term) { return a.threads.second(term, apart); };
  const auto same_iterations = [&](const Point& point) {
    std::vector<Term> same;
    for (const LoopId loop : point.context->loops)
      same.push_back(t.eq(a.trace.loops[loop].iteration, theirs(a.trace.loops[loop].iteration)));
    return t.all(same);
  };
  return std::ranges::none_of(a.trace.accesses, [&](const Access& other) {
    if (other.array != fill.array) return false;
    std::vector<Term> meeting{fill.at.condition, theirs(other.at.condition), same_iterations(body.at)};
    if (&other == &fill) meeting.push_back(t.negation(same_iterations(fill.at)));
    for (size_t i = 0; i < fill.coordinates.size(); i++)
      meeting.push_back(t.eq(fill.coordinates[i], theirs(other.coordinates[i])));
    return a.prover.decide(t.all(meeting), a.threads.facts(fill.at, other.at, apart), Effort::Quick) !=
           Verdict::Impossible;
  });
}

bool can_multicast(const Analysis& a, const Copy& copy) {
  const ir::Function& function = a.function;
  const ir::Op& op = function[copy.at.op];
  const ir::Op& slot = function[ir::box_parts(function, function[op.operands[0]]).storage];
  const ir::OpId source = ir::box_parts(function, function[op.operands[1]]).storage;
  if (slot.kind != OpKind::Slot || function[source].kind != OpKind::Buffer) return false;
  const int blocks = function[slot.operands[0]].info<ir::PipelineInfo>().blocks;
  const auto body = std::ranges::find_if(a.trace.turns, [&](const Turn& turn) {
    return function[turn.at.op].operands[0] == slot.operands[0] && turn.at.position < copy.at.position &&
           copy.at.position < turn.end;
  });
  const auto fill = std::ranges::find_if(
      a.trace.accesses, [&](const Access& access) { return access.at.op == copy.at.op && access.writes; });
  return blocks > 1 && fill != a.trace.accesses.end() &&
         !has_unchecked_access(function, function[body->at.op].regions[0]) &&
         is_alike(a, copy.at, blocks, copy.boxes) && fills_alone(a, *fill, *body);
}

}  // namespace

bool is_alike(const Analysis& analysis, const Point& at, int blocks, const std::vector<Term>& values) {
  return analysis.prover.decide(difference(analysis, at, blocks, values),
                                analysis.threads.facts(at, at, kOtherBlock),
                                Effort::Full) == Verdict::Impossible;
}

bool require_alike(const Analysis& analysis, const Point& at, ir::OpId ring) {
  const auto& info = analysis.function[ring].info<ir::PipelineInfo>();
  if (info.blocks == 1 || is_alike(analysis, at, info.blocks)) return true;
  Witness witness(analysis, difference(analysis, at, info.blocks, {}),
                  analysis.threads.facts(at, at, kOtherBlock), kOtherBlock);
  if (witness.verdict() == Verdict::Impossible) return true;
  const ir::Op& op = analysis.function[at.op];
  Diagnostic error{
      .code = Code::Divergence,
      .span = op.span,
      .message = fmt::format(
          "only some blocks of the cluster may reach this `{}`, and the rings of `{}` advance together",
          ir::traits_of(op.kind).name, info.name),
      .label = "the solver could not show that the blocks agree",
      .remarks = {"give every block the same number of steps: a `copy` from outside its array reads zeros"}};
  if (at.op != ring) error.notes.push_back({analysis.function[ring].span, "the pipeline"});
  if (witness.verdict() == Verdict::Possible) {
    error.label =
        fmt::format("{} gets here, and {} does not", witness.first_thread(), witness.second_thread());
    Diagnostic illustrated = error;
    witness.illustrate(illustrated);
    if (illustrated.code == error.code) error = std::move(illustrated);
  }
  analysis.reporter.report(analysis.function, at, std::move(error));
  return false;
}

void mark_multicasts(const Analysis& analysis) {
  for (const Copy& copy : analysis.trace.copies)
    analysis.function[copy.at.op].info<ir::CopyInfo>().multicast = can_multicast(analysis, copy);
}

}  // namespace safecuda::checker
