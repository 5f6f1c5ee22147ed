// What the blocks of a cluster do alike.
#include <algorithm>

#include "checker/prove/proofs.h"

namespace safecuda::checker {
namespace {

using ir::OpKind;

// Each body has its own Arrays, so whatever touches the destination's is in the body.
bool fills_alone(const Analysis& a, const Access& fill, const SlotUse& body) {
  Terms& t = a.terms;
  const Apart apart{.iterations = true};
  const auto theirs = [&](Term term) { return a.threads.second(term, apart); };
  return std::ranges::all_of(a.trace.accesses, [&](const Access& other) {
    if (other.array != fill.array) return true;
    std::vector<Term> meeting{fill.at.condition, theirs(other.at.condition),
                              a.threads.same_iterations(body.at, apart)};
    if (&other == &fill) meeting.push_back(t.negation(a.threads.same_iterations(fill.at, apart)));
    for (size_t i = 0; i < fill.coordinates.size(); i++)
      meeting.push_back(t.eq(fill.coordinates[i], theirs(other.coordinates[i])));
    return a.prover.rules_out(t.all(meeting), a.threads.facts(fill.at, other.at, apart), Effort::Quick);
  });
}

bool can_multicast(const Analysis& a, const Point& copy, const Access& fill) {
  const ir::Function& function = a.function;
  const ir::OpId ring = function[fill.slot].operand();
  const int blocks = function[ring].info<ir::PipelineInfo>().blocks;
  const ir::CopyParts parts = ir::copy_parts(function[copy.op]);
  if (blocks == 1 || space_of(function, parts.from) != OpKind::Buffer || !parts.offsets.empty()) return false;
  const auto body = std::ranges::find_if(
      a.trace.slot_uses, [&](const SlotUse& use) { return use.ring == ring && use.holds(fill.at); });
  // Code that the race proof leaves out might touch anything.
  bool has_unsafe = false;
  ir::walk(function, function[body->at.op].body(),
           [&](ir::OpId id) { has_unsafe |= is_unsafe(function[id]); });
  std::vector<Term> placing;
  for (const ir::OpId box : function[copy.op].operands)
    std::ranges::copy(a.trace.values_of(ir::Operands(function[box].operands).subspan(1)),
                      std::back_inserter(placing));
  return !has_unsafe && rules_out(a, difference(a, copy, blocks, placing)) && fills_alone(a, fill, *body);
}

}  // namespace

Question difference(const Analysis& a, const Point& at, int blocks, const std::vector<Term>& values) {
  Terms& t = a.terms;
  const Apart apart{.block = true};
  std::vector<Term> same;
  for (const Term conjunct : t.conjuncts(at.condition)) {
    if (t.has(conjunct, kBlock)) same.push_back(a.threads.second(conjunct, apart));
  }
  for (const Term value : values) {
    if (t.has(value, kBlock)) same.push_back(a.threads.same(value, apart));
  }
  const Term fault = t.all({at.condition, a.threads.same(t.div(a.trace.block_id, blocks), apart),
                            a.threads.same(a.trace.thread, apart), t.negation(t.all(same))});
  return {fault, a.threads.facts(at, at, apart), Topic::Control, apart};
}

std::vector<ir::OpId> find_multicasts(const Analysis& a) {
  std::vector<ir::OpId> copies;
  for (const Access& fill : a.trace.accesses) {
    if (a.function[fill.at.op].kind != OpKind::Copy || !fill.writes || !fill.slot) continue;
    const auto copy =
        std::ranges::find(a.trace.collectives, fill.at.op, [](const Collective& each) { return each.at.op; });
    if (can_multicast(a, copy->at, fill)) copies.push_back(fill.at.op);
  }
  return copies;
}

}  // namespace safecuda::checker
