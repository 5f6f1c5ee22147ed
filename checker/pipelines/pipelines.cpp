#include "checker/pipelines/pipelines.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/error.h"
#include "checker/pipelines/clusters.h"
#include "checker/pipelines/first_trips.h"
#include "checker/pipelines/stall.h"
#include "checker/uniformity.h"
#include "checker/witness.h"

namespace safecuda::checker {
namespace {

using ir::OpId;
using ir::OpKind;

std::string slots(Wide count) { return fmt::format("{} slot{}", count, count == 1 ? "" : "s"); }

// How much of a formula the solver is shown.
enum class Detail : uint8_t { Outline, Arithmetic, Products };

// Each quotient and product becomes an unknown function of the iterations in it. How the bounds of the loops
// come about rarely matters to the order of the waits, and it is what takes the solver's time.
Term outline_of(Terms& t, Term formula) {
  std::vector<Term> names;
  std::map<Term, LeafId> functions;
  Rewriter outline(t, ~Traits{0});
  visit_subterms(t, formula, [&](Term term) {
    if (t[term].kind < Kind::Product || t[term].kind > Kind::Overflow) return true;
    std::vector<Term> indices = applications(t, term, kIteration);
    std::erase_if(indices, [&](Term leaf) { return !t[leaf].args.empty(); });
    Rewriter named(t, kIteration);
    for (size_t i = 0; i < indices.size(); i++) {
      if (i == names.size()) names.push_back(t.symbol({Role::Iteration, {0, kEndless}}));
      named.replace(indices[i], names[i]);
    }
    const Term shape = named(term);
    const auto [function, is_new] = functions.try_emplace(shape);
    if (is_new) function->second = t.declare({Role::Opaque, t.range(shape)});
    outline.replace(term, t.apply(function->second, std::move(indices)));
    return false;
  });
  return outline(formula);
}

// Whether a loop's end may wait on what another thread does.
bool has_spin(const ir::Function& function) {
  bool found = false;
  ir::walk(function, function.body, [&](OpId id) {
    if (!ir::is_loop(function[id].kind)) return;
    bool jumps = function[id].kind == OpKind::Loop;
    bool listens = false;
    std::set<OpId> inside;
    ir::walk(function, function[id].regions[0], [&](OpId inner) {
      const ir::Op& op = function[inner];
      inside.insert(inner);
      jumps |= op.kind == OpKind::Exit && !inside.contains(op.info<ir::ExitInfo>().target);
      listens |= op.kind == OpKind::Asm || (op.kind == OpKind::Load && op.info<ir::AccessInfo>().unsafe) ||
                 (op.kind == OpKind::Atomic && op.info<ir::AccessInfo>().atomic != ir::AtomicKind::Take);
    });
    found |= jumps && listens;
  });
  return found;
}

// The proof takes the threads of a scope to go through its steps together, up to each of these invokes.
bool check_teams(const Analysis& a) {
  std::set<ScopeId> scopes;
  for (const Turn& turn : a.trace.turns) {
    const ScopeId home = a.trace.rings.at(a.function[turn.at.op].operands[0]).at.context->scope;
    for (ScopeId id = turn.at.context->scope; id != home; id = a.trace.scopes[id].parent) scopes.insert(id);
  }
  // So must those that lead from one ring's declaration to that of another.
  for (const auto& [id, ring] : a.trace.rings) {
    for (const auto& [outer_id, outer] : a.trace.rings) {
      if (ring.at.position < outer.at.position || ring.at.position > outer.end.position) continue;
      for (ScopeId scope = ring.at.context->scope; scope != outer.at.context->scope;
           scope = a.trace.scopes[scope].parent)
        scopes.insert(scope);
    }
  }
  std::set<int> teams;
  for (ScopeId id{0}; std::cmp_less(id.index, a.trace.scopes.size()); id.index++) {
    const Scope& scope = a.trace.scopes[id];
    if (!scope.start.op) continue;
    const ir::Op& op = a.function[scope.invoke];
    const int team = op.info<ir::InvokeInfo>().team;
    if (team != 0 ? !teams.insert(team).second : !scopes.contains(id)) continue;
    const Scope& parent = a.trace.scopes[scope.parent];
    const Group group = parent.group.unit == ir::Unit::Thread
                            ? parent.group
                            : Group{ir::Unit::Block, a.trace.block_id, a.terms.constant(1)};
    const bool holds = require_uniform(
        a, {scope.start, group, parent.entry},
        fmt::format("{} {}, and only part of the group around it may get here",
                    op.info<ir::InvokeInfo>().what, team != 0 ? "starts a team" : "uses a pipeline"),
        "move the condition inside the `invoke`");
    if (!holds) return false;
  }
  return true;
}

Span span_of(const Analysis& a, const End& end) {
  return a.function[end.turns.empty() ? end.ring : end.turns.back()].span;
}

// The error is reported as from the point, or else from the ring's declaration.
bool reject(const Analysis& a, OpId ring, Diagnostic error, const Point* at = nullptr) {
  const ir::Op& declaration = a.function[ring];
  if (error.span != declaration.span)
    error.notes.push_back(
        {declaration.span, fmt::format("a ring of {}", slots(declaration.info<ir::PipelineInfo>().depth))});
  const auto traced = a.trace.rings.find(ring);
  if (!at) at = &(traced != a.trace.rings.end() ? traced : a.trace.rings.begin())->second.at;
  a.reporter.report(a.function, *at, std::move(error));
  return false;
}

bool check_ends(const Analysis& a, const Network& network) {
  for (const End& end : network.ends) {
    for (const End& other : std::span(network.ends.data(), &end)) {
      if (end.ring != other.ring || end.owner != other.owner || end.produces != other.produces) continue;
      if (!end.produces && !end.group.meets(other.group)) continue;
      return reject(
          a, end.ring,
          {.code = Code::Resource,
           .span = span_of(a, end),
           .message = fmt::format(fmt::runtime(end.produces ? "`{}` has more than one producer"
                                                            : "two groups that share threads consume `{}`"),
                                  a.function[end.ring].info<ir::PipelineInfo>().name),
           .label = end.who,
           .notes = {{span_of(a, other), other.who}},
           .remarks = {end.produces
                           ? "let one group fill it, in a pattern that does not repeat"
                           : "consume it at one level, and `invoke` the narrower groups inside the body"}});
    }
  }
  return true;
}

class Proof {
 public:
  Proof(const Analysis& analysis, const Network& network, Guards guards)
      : a_(analysis),
        t_(analysis.terms),
        network_(network),
        counts_(analysis, network, guards),
        stall_(analysis, network, counts_) {}

  void run() {
    if (check_clusters() && check_totals() && check_progress()) allow_lag();
  }

  // Whether it may pay to lift the guards: there are some, and the totals do not plainly agree.
  bool is_held_up_by_guards() {
    const Term fault = any_totals_differ();
    return counts_.series().has_guards() && !is_impossible(fault, Detail::Outline) &&
           !is_impossible(fault, Detail::Arithmetic);
  }

  bool has_equal_totals() {
    return std::ranges::all_of(links(), [&](const Link& link) { return is_ruled_out(totals_differ(link)); });
  }

  bool never_stalls() { return is_ruled_out(stall_.formula({})); }

 private:
  using Link = std::pair<const End*, const End*>;  // A producer, and one of its consumers.

  ir::PipelineInfo& info(OpId ring) const { return a_.function[ring].info<ir::PipelineInfo>(); }

  // The proof follows one block. That stands for the cluster if its blocks all do alike. It does too if they
  // share one ring with one consumer, since a cycle of waits through the slowest one then stays in its block.
  bool check_clusters() {
    const auto is_shared = [&](OpId ring) { return info(ring).blocks > 1; };
    const auto shared = std::ranges::find_if(network_.rings, is_shared);
    if (shared == network_.rings.end()) return true;
    for (const OpId ring : network_.rings) {
      if (a_.trace.rings.contains(ring) && !require_alike(a_, a_.trace.rings.at(ring).at, ring)) return false;
    }
    const bool is_one_link = std::ranges::count_if(network_.ends, is_shared, &End::ring) <= 2;
    for (const End& end : network_.ends) {
      for (const Turn* turn : counts_.turns_of(end)) {
        if (!require_alike(a_, turn->at, end.ring)) return false;
        if (is_shared(end.ring) || is_one_link || is_alike(a_, turn->at, info(*shared).blocks)) continue;
        return reject(a_, *shared,
                      {.code = Code::Unproved,
                       .span = a_.function[turn->at.op].span,
                       .message = fmt::format("the blocks that share `{}` may use `{}` differently, and the "
                                              "checker cannot rule out a deadlock",
                                              info(*shared).name, info(end.ring).name),
                       .remarks = {"give every block the same steps, and put the condition inside the body"}},
                      &turn->at);
      }
    }
    return true;
  }

  bool is_impossible(Term fault, Detail detail) {
    Term goal = t_.all({fault, counts_.series().axioms(fault, detail == Detail::Products)});
    goal = t_.all({goal, a_.threads.exit_axioms(goal, Loops::Any)});
    if (detail == Detail::Outline)
      return a_.prover.decide(outline_of(t_, goal), {}, Effort::Quick) == Verdict::Impossible;
    return a_.prover.decide(goal, counts_.facts(),
                            detail == Detail::Products ? Effort::Full : Effort::Quick) == Verdict::Impossible;
  }

  bool is_ruled_out(Term fault) {
    for (const Detail detail : {Detail::Outline, Detail::Arithmetic, Detail::Products}) {
      needed_ = std::max(needed_, detail);
      if (is_impossible(fault, detail)) return true;
    }
    return false;
  }

  // Whether there is no example of the fault after all. It rests on the values in `counts`, and `describe`
  // words one.
  bool has_no_example(Term fault, Term counts, OpId ring, std::string_view doubt,
                      const std::function<void(Witness&)>& describe) {
    const Series::Unrolled exact = counts_.series().unrolled(fault);
    const Term exact_counts = counts_.series().unrolled(counts).formula;
    const bool is_tracked = !has_untracked_value(a_, exact_counts);
    std::optional<Witness> witness;
    if (is_tracked || exact.is_complete) {
      witness.emplace(a_, t_.all({exact.formula, a_.threads.exit_axioms(exact.formula, Loops::Any)}),
                      counts_.facts());
      if (witness->verdict() == Verdict::Impossible && exact.is_complete) return true;
    }
    if (!is_tracked) {
      witness.reset();
      const Term early = in_first_trips(a_, exact.formula);
      if (!has_untracked_value(a_, in_first_trips(a_, exact_counts)) &&
          a_.prover.decide(early, counts_.facts(), Effort::Quick) == Verdict::Possible)
        witness.emplace(a_, early, counts_.facts());
    }
    if (!witness || witness->verdict() != Verdict::Possible) return reject_unproved(ring, doubt, is_tracked);
    describe(*witness);
    return false;
  }

  bool reject_unproved(OpId ring, std::string_view doubt, bool is_tracked) {
    Diagnostic error{.code = Code::Unproved,
                     .span = a_.function[ring].span,
                     .message = fmt::format("the checker cannot rule out that {}", doubt),
                     .remarks = {"give the producer and the consumers the same loops, on the same values"}};
    if (!is_tracked) {
      error.remarks.insert(error.remarks.begin(),
                           "a count depends on what a slot holds, or on a loop's variable with no closed "
                           "form, and the checker follows neither");
    }
    return reject(a_, ring, std::move(error));
  }

  std::vector<Link> links() const {
    std::vector<Link> found;
    for (const End& producer : network_.ends) {
      for (const End& consumer : network_.ends) {
        if (producer.produces && producer.faces(consumer) && a_.trace.rings.contains(producer.ring))
          found.emplace_back(&producer, &consumer);
      }
    }
    return found;
  }

  Term total(const End& end) { return counts_.before(end, a_.trace.rings.at(end.ring).end); }

  Term totals_differ(const Link& link) {
    const auto [producer, consumer] = link;
    const Point& end = a_.trace.rings.at(producer->ring).end;
    const Term produced = total(*producer);
    return t_.all({t_.negation(t_.eq(produced, total(*consumer))), counts_.is_declared(),
                   counts_.reaches(producer->group, end), counts_.reaches(consumer->group, end)});
  }

  Term any_totals_differ() {
    std::vector<Term> faults;
    for (const Link& link : links()) faults.push_back(totals_differ(link));
    return t_.any(std::move(faults));
  }

  bool check_totals() {
    return std::ranges::all_of(links(),
                               [&](const Link& link) { return check_total(*link.first, *link.second); });
  }

  bool check_total(const End& producer, const End& consumer) {
    const Term filled = stall_.progress_of(producer).handed;
    const Term taken = stall_.progress_of(consumer).handed;
    const Term produced = total(producer);
    const Term consumed = total(consumer);
    const Term fault = totals_differ({&producer, &consumer});
    return is_ruled_out(fault) ||
           has_no_example(t_.all({fault, t_.eq(filled, produced), t_.eq(taken, consumed)}),
                          t_.eq(produced, consumed), producer.ring,
                          fmt::format("`{}` is produced and consumed different numbers of times",
                                      info(producer.ring).name),
                          [&](Witness& witness) { report_totals(producer, consumer, witness); });
  }

  void report_totals(const End& producer, const End& consumer, Witness& witness) {
    const ir::PipelineInfo& ring = info(producer.ring);
    const Wide filled = witness.value(stall_.progress_of(producer).handed);
    const Wide taken = witness.value(stall_.progress_of(consumer).handed);
    const End& shown = taken > filled ? consumer : producer;
    const End& other = taken > filled ? producer : consumer;
    Diagnostic error{
        .code = Code::Deadlock,
        .span = span_of(a_, shown),
        .message = fmt::format("`{}` may be produced {} time{} and consumed {} time{}", ring.name, filled,
                               filled == 1 ? "" : "s", taken, taken == 1 ? "" : "s"),
        .label = taken > filled ? fmt::format("{} waits for slot {}, counting from 0, which never comes",
                                              consumer.who, filled)
                 : filled > taken + ring.depth
                     ? fmt::format("{} waits for room for slot {}, counting from 0, which never comes",
                                   producer.who, taken + ring.depth)
                     : fmt::format("{} fills slot {}, counting from 0, which is never handed back",
                                   producer.who, taken),
        .remarks = {"each consumer takes every slot: give both sides the same loops and conditions"}};
    if (!other.turns.empty())
      error.notes.push_back(
          {span_of(a_, other), fmt::format("{} stops after {}", other.who, slots(std::min(filled, taken)))});
    witness.illustrate(error);
    const std::vector<const Turn*>& turns = counts_.turns_of(shown);
    reject(a_, producer.ring, std::move(error), turns.empty() ? nullptr : &turns.back()->at);
  }

  bool check_progress() {
    std::vector<Term> totals;
    for (const End& end : network_.ends) {
      if (a_.trace.rings.contains(end.ring))
        totals.push_back(t_.eq(total(end), stall_.progress_of(end).handed));
    }
    return never_stalls() ||
           has_no_example(stall_.example(), t_.all(totals), network_.rings[0],
                          fmt::format("the users of `{}` wait for each other", info(network_.rings[0]).name),
                          [&](Witness& witness) { report_stall(witness); });
  }

  std::string describe_wait(const End& end, Witness& witness) {
    const auto handed = [&](const End& of) { return witness.value(stall_.progress_of(of).handed); };
    const End* slowest = nullptr;
    for (const End& other : network_.ends) {
      if (other.faces(end) && (!slowest || handed(other) < handed(*slowest))) slowest = &other;
    }
    return fmt::format("{} waits for {} slot of `{}`, with {} produced and {} consumed", end.who,
                       end.produces ? "a free" : "a full", info(end.ring).name,
                       handed(end.produces ? end : *slowest), handed(end.produces ? *slowest : end));
  }

  void report_stall(Witness& witness) {
    Diagnostic error;
    error.code = Code::Deadlock;
    error.remarks = {"use the rings in the same order on both sides, or give them more slots"};
    const Turn* first = nullptr;
    for (const End& end : network_.ends) {
      const Wide position = witness.value(stall_.progress_of(end).waits_in);
      for (const Turn* turn : counts_.turns_of(end)) {
        if (turn->at.position != position) continue;
        const ir::Op& op = a_.function[turn->at.op];
        if (first) {
          error.notes.push_back({op.span, describe_wait(end, witness)});
          continue;
        }
        first = turn;
        error.span = op.span;
        error.message = fmt::format("this `{}` may wait forever", ir::traits_of(op.kind).name);
        error.label = describe_wait(end, witness);
      }
    }
    if (!first) throw InternalError("a deadlock has no group that waits");
    const ir::Op& op = a_.function[first->at.op];
    if (error.notes.empty()) {
      error.remarks = {
          op.kind == OpKind::Produce
              ? "no other group can go on meanwhile: consume earlier, or give the ring more slots"
              : "no other group can go on meanwhile: produce the slot before this"};
    }
    witness.illustrate(error);
    reject(a_, op.operands[0], std::move(error), &first->at);
  }

  // A spin is a wait that the proof does not see, so no slot may be kept across one.
  void allow_lag() {
    if (a_.function.kind != ir::FunctionKind::Kernel || has_spin(a_.function)) return;
    std::vector<OpId> deep = network_.rings;
    std::erase_if(deep, [&](OpId ring) { return info(ring).depth < 2; });
    const auto is_safe = [&](const std::set<OpId>& rings) {
      return is_impossible(stall_.formula(rings), needed_);
    };
    std::set<OpId> lagging(deep.begin(), deep.end());
    if (!deep.empty() && !is_safe(lagging)) {
      lagging.clear();
      // A ring that is used deep in loops gains the most.
      std::ranges::stable_sort(deep, std::greater(), [&](OpId ring) { return loop_depth_of(ring); });
      for (const OpId ring : std::span(deep).first(deep.size() > 1 ? deep.size() : 0)) {
        lagging.insert(ring);
        if (!is_safe(lagging)) lagging.erase(ring);
      }
    }
    for (const OpId ring : lagging) info(ring).may_lag = true;
  }

  size_t loop_depth_of(OpId ring) const {
    size_t deepest = 0;
    for (const Turn& turn : a_.trace.turns) {
      if (a_.function[turn.at.op].operands[0] == ring)
        deepest = std::max(deepest, turn.at.context->loops.size());
    }
    return deepest;
  }

  const Analysis& a_;
  Terms& t_;
  const Network& network_;
  Counts counts_;
  Stall stall_;
  Detail needed_ = Detail::Outline;
};

void prove_network(const Analysis& a, const Network& network) {
  Proof plain(a, network, Guards::Kept);
  if (plain.is_held_up_by_guards()) {
    Proof lifted(a, network, Guards::Lifted);
    if (lifted.has_equal_totals() && (lifted.never_stalls() || !plain.has_equal_totals()))
      return lifted.run();
  }
  plain.run();
}

}  // namespace

void check_pipelines(const Analysis& analysis) {
  if (!check_teams(analysis)) return;
  const auto is_common = [&](OpId id) {
    return std::ranges::none_of(analysis.trace.turns, [&](const Turn& turn) {
      const Term entry = analysis.trace.scopes[turn.at.context->scope].entry;
      return turn.at.op == id &&
             analysis.terms.has(analysis.terms.without(turn.at.condition, entry), kThread);
    });
  };
  for (Network& network : find_networks(analysis.function)) {
    if (!analysis.trace.rings.contains(network.rings[0]) || !check_ends(analysis, network)) continue;
    drop_repeated_consumers(network, is_common);
    prove_network(analysis, network);
  }
  mark_multicasts(analysis);
}

}  // namespace safecuda::checker
