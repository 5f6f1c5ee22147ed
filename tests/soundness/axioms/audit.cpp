#include "tests/soundness/axioms/audit.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "checker/algebra/choose_lemmas.h"
#include "checker/place/place.h"
#include "checker/positions/flow.h"
#include "checker/prove/pipelines/counts.h"
#include "checker/prove/proofs.h"
#include "checker/prove/races/hazards.h"
#include "checker/trace/tracer.h"
#include "tests/soundness/axioms/interpretation.h"
#include "tests/soundness/axioms/recording.h"

namespace safecuda::soundness {

using checker::Term;
using ir::OpId;
using ir::OpKind;
using ir::Wide;

// All that the checker has to say of one kernel.
struct Audit::Theory {
  Theory(const ir::Function& checked, const Options& options)
      : kernel(checked),
        probed(with_markers(checked)),
        analysis{probed.function, options, advisor, terms, prover, trace, threads, failures} {
    checker::Tracer(probed.function,
                    checker::find_relevant(probed.function, checker::PositionFlow(probed.function).all()),
                    checker::guess_invariants, terms, prover, trace)
        .run();
    std::map<OpId, const checker::UniformClaim*> by_marker;
    for (const checker::UniformClaim& claim : trace.uniform_claims) by_marker[claim.at.op] = &claim;
    for (const ProbePlace& probe : probed.probes) {
      const checker::UniformClaim* claim = places.emplace_back(by_marker[probe.marker]);
      if (claim && probe.moment == Moment::Top && probe.subject)
        loops[probe.subject] = &trace.loops[claim->at.context->loops.back()];
    }
    for (const checker::Access& access : trace.accesses) accesses[access.at.op] = &access;
    checker::state_relayed_values(analysis);
    checker::state_tickets(analysis);
    barriers = checker::written_barriers(analysis);
    networks = checker::find_networks(probed.function);
    std::erase_if(networks, [&](const checker::Network& all) { return !trace.rings.contains(all.rings[0]); });
  }

  checker::Counts& counts_of(const checker::Network& network, checker::Guards guards) {
    return counts.try_emplace({&network, guards}, analysis, network, guards).first->second;
  }

  const ir::Function& kernel;
  Probed probed;
  checker::Terms terms;
  checker::Solver solver;
  checker::Prover prover{terms, solver};
  checker::Trace trace;
  checker::TwoThreads threads{terms, trace};
  const checker::Advisor advisor = [] {
    checker::Advisor for_laws{};  // Nothing else here searches.
    for_laws.guess_shares = checker::guess_shares;
    for_laws.guess_sources = checker::guess_sources;
    return for_laws;
  }();
  checker::Failures failures;
  checker::Analysis analysis;

  std::vector<const checker::UniformClaim*> places;  // For each probe. Null if no thread should get there.
  std::map<OpId, const checker::Loop*> loops;
  std::map<OpId, const checker::Access*> accesses;
  checker::Barriers barriers;
  std::vector<checker::Network> networks;
  std::map<std::pair<const checker::Network*, checker::Guards>, checker::Counts> counts;
  int64_t claims = 0;
  std::set<std::string_view> axioms;
};

namespace {

constexpr int kPairsOfAccesses = 60;
constexpr int kPairsOfTakes = 8;
constexpr int kPairsOfElements = 12;
constexpr int kPairsOfExits = 2;
constexpr int kPlacesForAxioms = 3;
constexpr int kEarlyIterations = 3;
constexpr size_t kJointCounts = 8;

// One launch.
class LaunchAudit {
 public:
  LaunchAudit(Audit::Theory& theory, const Inputs& inputs, Dice& dice)
      : theory_(theory),
        t_(theory.terms),
        trace_(theory.trace),
        grid_(inputs.launch.grid),
        dice_(dice),
        run_(record(theory.kernel, followed_threads(), inputs)),
        known_(theory.terms) {}

  std::optional<Falsehood> run() {
    if (run_.events.empty()) return std::nullopt;
    if (trace_.chosen_blocks) {
      expect(known_.observe(trace_.chosen_blocks, grid_[0]), run_.events[0], "the number of blocks is wrong");
    }
    // A loop's end is known only afterwards, so what speaks of it waits for a second pass.
    for (const Event& event : run_.events) learn(event);
    for (const Event& event : run_.events) test_place(event);
    if (run_.is_whole) test_skipped_places();
    for (int i = 0; i < kPlacesForAxioms && !found_; i++) test_terms_at(dice_.among(run_.events));
    if (!found_) test_pairs();
    for (const checker::Network& network : theory_.networks) {
      if (!found_) test_counts(network);
    }
    return found_;
  }

 private:
  using Events = std::vector<const Event*>;

  // The first threads of a pipeline's groups speak for them.
  std::set<int> followed_threads() {
    const int size = theory_.kernel.plan.threads;
    std::set<int> threads = {0, 1, size - 1, dice_.below(size), dice_.below(size), dice_.below(size)};
    for (const checker::Network& network : theory_.networks) {
      for (const checker::Endpoint& end : network.ends) threads.insert(end.group.first);
    }
    return threads;
  }

  const ProbePlace& probe_of(const Event& event) const { return theory_.probed.probes[event.probe]; }
  const checker::UniformClaim* place_of(const Event& event) const { return theory_.places[event.probe]; }

  Events events_where(const std::function<bool(const Event&, const ProbePlace&)>& wanted) const {
    Events events;
    for (const Event& event : run_.events) {
      if (!event.leaves_loop && wanted(event, probe_of(event))) events.push_back(&event);
    }
    return events;
  }

  static std::string who(const Event& event) {
    return fmt::format("block {}, thread {}{}{}", event.block, event.thread,
                       event.iterations.empty() ? "" : ", iteration ", fmt::join(event.iterations, ", "));
  }

  void expect(bool holds, const Event& event, std::string_view message) {
    theory_.claims += holds ? 1 : 0;
    if (holds || found_) return;
    found_ = {theory_.probed.function[probe_of(event).marker].span,
              fmt::format("{}: in {}", message, who(event))};
  }

  void expect_true(Term claim, const Event& event, std::string_view message) {
    if (const std::optional<Wide> truth = known_.value(claim)) expect(*truth != 0, event, message);
  }

  // What the run did not show may be anything, so the claim is false only if nothing makes it true.
  void expect_possible(Term residue, const Event& event, std::string_view message) {
    expect(theory_.prover.decide(residue, {}, checker::Effort::Quick) != checker::Verdict::Impossible, event,
           message);
  }

  Symbols symbols_of(const Event& event) const {
    Symbols symbols = {{trace_.thread, event.thread}};
    const std::array index = {event.block % grid_[0], event.block / grid_[0] % grid_[1],
                              event.block / grid_[0] / grid_[1]};
    for (const Term block : trace_.block) {
      const std::string& name = t_[t_[block].leaf()].name;
      symbols.emplace_back(block, name == "block" ? event.block : index.at(name.back() - 'x'));
    }
    const std::vector<checker::LoopId>& loops = place_of(event)->at.context->loops;
    for (size_t depth = 0; depth < loops.size(); depth++)
      symbols.emplace_back(trace_.loops[loops[depth]].iteration, event.iterations[depth]);
    return symbols;
  }

  checker::Apart set_both(const Event& first, const Event& second) {
    const checker::Apart apart{.block = first.block != second.block, .iterations = true};
    Symbols symbols = symbols_of(first);
    for (const auto& [symbol, value] : symbols_of(second))
      symbols.emplace_back(theory_.threads.second(symbol, apart), value);
    known_.set(std::move(symbols));
    return apart;
  }

  void learn(const Event& event) {
    if (!place_of(event)) return expect(false, event, "a thread gets where the checker says that none does");
    known_.set(symbols_of(event));
    if (!event.leaves_loop) {
      return expect(known_.observe(place_of(event)->value, event.value), event,
                    "the checker's term for this has another value");
    }
    if (const auto loop = theory_.loops.find(probe_of(event).subject); loop != theory_.loops.end()) {
      expect(known_.observe(loop->second->last, event.value), event,
             "this loop does not end in the iteration that its summary gives");
    }
  }

  void test_place(const Event& event) {
    learn(event);
    if (found_ || event.leaves_loop) return;
    const checker::Point& at = place_of(event)->at;
    expect_true(at.condition, event, "a thread gets here, though the condition for that is false");
    if (probe_of(event).moment == Moment::Top) {
      for (const auto& [symbol, value] : symbols_of(event))
        expect(known_.observe(symbol, value), event, "an iteration or an id is outside its range");
    }
    // Most events follow one with the same facts.
    if (std::exchange(last_facts_, at.facts) == at.facts && probe_of(event).moment == Moment::Value) return;
    for (const Term fact : trace_.facts_at(at.facts))
      expect_true(fact, event, "a fact that the checker assumes here is false");
  }

  // A condition is true exactly where the thread runs the operation.
  void test_skipped_places() {
    std::set<std::tuple<size_t, int64_t, int, std::vector<int64_t>>> visits;
    for (const Event& event : run_.events) {
      if (probe_of(event).moment != Moment::Value)
        visits.emplace(event.probe, event.block, event.thread, event.iterations);
    }
    for (const Event& top : run_.events) {
      if (found_ || probe_of(top).moment != Moment::Top) continue;
      known_.set(symbols_of(top));
      for (size_t probe = 0; probe < theory_.places.size(); probe++) {
        const ProbePlace& place = theory_.probed.probes[probe];
        if (place.moment == Moment::Value || !theory_.places[probe] || place.loops != probe_of(top).loops ||
            visits.contains({probe, top.block, top.thread, top.iterations}))
          continue;
        expect(!known_.is(theory_.places[probe]->at.condition, true),
               {probe, top.block, top.thread, 0, top.iterations},
               "a thread does not get here, though the condition for that is true");
      }
    }
  }

  // Evaluates each axiom of the registry on the term. Gives what the run leaves open of their instances.
  Term test_axioms(Term formula, const Event& event) {
    std::vector<Term> open;
    // A formula about one thread calls for only some of the rules, and each must hold of any terms.
    std::vector<checker::Lemma> chosen;
    for (const checker::Lemma& lemma : checker::choose_lemmas(t_, formula)) {
      using enum checker::Lemma::Rule;
      for (const auto rule : {NotNegative, Zero, Order, Division}) chosen.push_back({rule, lemma.a, lemma.b});
    }
    for (const checker::Axiom& axiom : checker::axioms()) {
      const std::string message =
          fmt::format("the axiom `{}` is false, which says: {}", axiom.name, axiom.reason);
      for (const Term instance :
           t_.conjuncts(axiom.instances(t_, {formula, dice_.below(kEarlyIterations), chosen}))) {
        expect_true(instance, event, message);
        const Term residue = known_.value(instance) ? t_.boolean(true) : known_.residue(instance);
        // The solver would take long over these.
        if (t_.has(residue, checker::kNonlinear | checker::kBitwise)) continue;
        theory_.axioms.insert(axiom.name);
        open.push_back(residue);
      }
    }
    return t_.all(open);
  }

  void test_axioms_together(Term formula, const Event& event) {
    expect_possible(test_axioms(formula, event), event,
                    "no values for what the run did not show satisfy the axioms");
  }

  void test_terms_at(const Event& event) {
    const checker::UniformClaim& place = *place_of(event);
    const Term formula = t_.all({place.at.condition, t_.all(trace_.facts_at(place.at.facts)),
                                 t_.not_negative(t_.sub(place.value, trace_.thread))});
    known_.set(symbols_of(event));
    test_axioms_together(formula, event);
  }

  void test_pairs() {
    const auto sample = [&](const Events& events, int count, auto test) {
      for (int i = 0; i < count && !events.empty() && !found_; i++) {
        const Event* first = dice_.among(events);
        (this->*test)(*first, *dice_.among(events));
      }
    };
    const ir::Function& function = theory_.probed.function;
    sample(events_where([&](const Event& event, const ProbePlace& probe) {
             return probe.moment == Moment::Access && event.value != 0 &&
                    theory_.accesses.contains(probe.subject) &&
                    (function[probe.subject].kind != OpKind::Atomic || dice_.one_in(8));
           }),
           theory_.barriers.empty() ? 0 : kPairsOfAccesses, &LaunchAudit::test_order);
    sample(events_where([&](const Event& event, const ProbePlace& probe) {
             const Term value = place_of(event)->value;
             const auto is_governed = [&](const checker::Law& law) {
               return contains(t_, value, law.patterns[0]);
             };
             return probe.moment == Moment::Value &&
                    (t_.has(value, checker::kTaken) || std::ranges::any_of(t_.laws(), is_governed));
           }),
           kPairsOfTakes, &LaunchAudit::test_values);
    sample(events_where([&](const Event&, const ProbePlace& probe) {
             if (probe.moment != Moment::Value) return false;
             const ir::Op& op = function[probe.subject];
             return op.kind == OpKind::Load &&
                    !checker::facts_about(function, ir::access_parts(function, op).array).empty();
           }),
           kPairsOfElements, &LaunchAudit::test_values);
    sample(events_where(
               [](const Event&, const ProbePlace& probe) { return probe.moment == Moment::BeforeLoop; }),
           kPairsOfExits, &LaunchAudit::test_exits);
  }

  // A term in which all these occur, for the axioms to speak of.
  Term bundle(std::vector<Term> parts) { return t_.apply(t_.declare({}), std::move(parts)); }

  void test_values(const Event& first, const Event& second) {
    const checker::Apart apart = set_both(first, second);
    const Term both =
        bundle({place_of(first)->value, theory_.threads.second(place_of(second)->value, apart)});
    test_axioms_together(both, first);
  }

  // A question may name any loop's end, also where the thread does not enter that loop.
  void test_exits(const Event& first, const Event& second) {
    const checker::Apart apart = set_both(first, second);
    std::vector<Term> ends;
    for (const auto& [op, loop] : theory_.loops)
      ends.insert(ends.end(), {loop->last, theory_.threads.second(loop->last, apart)});
    test_axioms_together(bundle(ends), first);
  }

  void test_order(const Event& one, const Event& other) {
    if (one.block == other.block && one.thread == other.thread) return;
    const Event* first = &one;
    const Event* second = &other;
    checker::Hazard hazard{theory_.accesses.at(probe_of(one).subject),
                           theory_.accesses.at(probe_of(other).subject)};
    const size_t shared = checker::common_depth(hazard.first->at, hazard.second->at);
    while (hazard.depth < shared && one.iterations[hazard.depth] == other.iterations[hazard.depth])
      hazard.depth++;
    hazard.carried = hazard.depth < shared;
    hazard.across_blocks = one.block != other.block;
    if (hazard.carried ? one.iterations[hazard.depth] > other.iterations[hazard.depth]
                       : hazard.first->at.position > hazard.second->at.position) {
      std::swap(first, second);
      std::swap(hazard.first, hazard.second);
    }
    set_both(*first, *second);
    if (!known_.is(checker::ordering(theory_.analysis, hazard, theory_.barriers), true)) return;
    expect(meet_between(*first, *second), *second,
           fmt::format("no barrier stands between this and an access that is said to come before it, of {}",
                       who(*first)));
  }

  // Whether the first thread goes on to a run of a barrier that the second has been through.
  bool meet_between(const Event& first, const Event& second) {
    const auto is_barrier_of = [&](const Event& event, const Event& owner) {
      return event.thread == owner.thread && event.block == owner.block &&
             probe_of(event).moment == Moment::Barrier;
    };
    for (const Event& mine : std::span(&first, &run_.events.back() + 1)) {
      if (!is_barrier_of(mine, first)) continue;
      for (const Event& theirs : std::span(run_.events.data(), &second)) {
        if (theirs.probe == mine.probe && theirs.iterations == mine.iterations &&
            is_barrier_of(theirs, second) && group_at(mine) == group_at(theirs))
          return true;
      }
    }
    return false;
  }

  // The same for just those threads that a barrier holds together.
  std::array<Wide, 3> group_at(const Event& event) {
    const auto barrier = std::ranges::find(theory_.barriers, probe_of(event).subject,
                                           [](const checker::Barrier& each) { return each.place->at.op; });
    const checker::SymbolicGroup& group = barrier->place->group;
    known_.set(symbols_of(event));
    return {group.unit == ir::Unit::Thread ? event.block : 0,
            group.unit == ir::Unit::Grid ? 0 : known_.value(group.first).value_or(0),
            barrier->within_warps ? event.thread / kWarpSize : 0};
  }

  // Each end has finished as many uses as its count says, at each use and at the ring's end.
  void test_counts(const checker::Network& network) {
    checker::Counts& counts =
        theory_.counts_of(network, dice_.among({checker::Guards::Kept, checker::Guards::Lifted}));
    std::vector<Term> residues;
    for (const checker::Endpoint& end : network.ends) {
      const Event* declaration = nullptr;
      int finished = 0;
      const auto test_total = [&] {
        if (declaration)
          test_count(counts, end, trace_.rings.at(end.ring).end, *declaration, finished, residues);
      };
      for (const Event* event : events_where([&](const Event& each, const ProbePlace& probe) {
             return each.block == 0 && each.thread == end.group.first && probe.moment >= Moment::Ring;
           })) {
        const ProbePlace& probe = probe_of(*event);
        if (probe.subject == end.ring) {
          test_total();
          declaration = event;
          finished = 0;
        }
        for (const checker::SlotUse* use : counts.uses_of(end)) {
          if (use->at.op != probe.subject) continue;
          if (probe.moment == Moment::SlotUse) test_count(counts, end, use->at, *event, finished, residues);
          if (probe.moment == Moment::SlotUseEnd) finished++;
        }
      }
      if (run_.is_whole) test_total();
    }
    // Loops that share an unknown sum must agree on it.
    while (residues.size() > kJointCounts)
      residues.erase(residues.begin() + dice_.below(std::ssize(residues)));
    const Term all = t_.all(residues);
    expect_possible(all, run_.events[0], "the counts of a pipeline contradict the axioms of their sums");
  }

  void test_count(checker::Counts& counts, const checker::Endpoint& end, const checker::Point& at,
                  const Event& event, int finished, std::vector<Term>& residues) {
    // A long run has many uses, and those of the first iterations are enough.
    if (found_ || (finished > 4 && at.op != end.ring && !dice_.one_in(finished))) return;
    const Term count = t_.eq(counts.before(end, at), t_.constant(finished));
    const Term claim = t_.all({count, counts.reaches(end.group, at)});
    known_.set(symbols_of(event));
    expect_true(claim, event, "a pipeline's count is wrong here, or what is assumed with it");
    if (known_.value(claim)) return;
    expect(!known_.is(counts.series().unrolled(t_.negation(count)).formula, true), event,
           "a pipeline's count is wrong here, with its sums written out");
    residues.push_back(t_.all({known_.residue(claim), test_axioms(claim, event)}));
  }

  Audit::Theory& theory_;
  checker::Terms& t_;
  const checker::Trace& trace_;
  std::array<int64_t, 3> grid_;
  Dice& dice_;
  Recording run_;
  Interpretation known_;
  checker::FactId last_facts_;
  std::optional<Falsehood> found_;
};

}  // namespace

Audit::Audit(const ir::Function& kernel, const Options& options)
    : theory_(std::make_unique<Theory>(kernel, options)) {}

Audit::~Audit() = default;

std::optional<Falsehood> Audit::test(const Inputs& inputs, Dice& dice) {
  try {
    return LaunchAudit(*theory_, inputs, dice).run();
  } catch (const checker::TooLarge&) {
    return std::nullopt;  // A run's numbers can outgrow a term, which says nothing of the axioms.
  }
}

int64_t Audit::claims() const { return theory_->claims; }

const std::set<std::string_view>& Audit::axioms() const { return theory_->axioms; }

}  // namespace safecuda::soundness
