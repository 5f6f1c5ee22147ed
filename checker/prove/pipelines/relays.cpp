// Finds what a load gives where one thread has left a value for it, in a shared cell or in a pipeline's slot.
//
// The advisor guesses a run of a store, and the solver shows that no other write to the element lies between
// it and the load, or the end of its `produce`. As for a load's version, that holds up to the first race. A
// load that no thread makes may be taken to give the same, unless that would define it by itself.
#include "checker/logic/axioms/laws.h"
#include "checker/prove/pipelines/counts.h"
#include "checker/prove/proofs.h"

namespace safecuda::checker {
namespace {

constexpr Apart kInOneBlock{.iterations = true};

// A point, in the iterations that a function of their symbols gives.
struct Moment {
  Point at;
  std::function<Term(Term)> in;
};

Term precedes(const Analysis& a, const Moment& first, const Moment& second) {
  Terms& t = a.terms;
  Term is_earlier = t.boolean(first.at.position < second.at.position);
  for (size_t depth = common_depth(first.at, second.at); depth-- > 0;) {
    const Term k = a.trace.loops[first.at.context->loops[depth]].iteration;
    is_earlier =
        t.any({t.lt(first.in(k), second.in(k)), t.all({t.eq(first.in(k), second.in(k)), is_earlier})});
  }
  return is_earlier;
}

// The data that a leaf's value is worked out from, beside its arguments.
std::vector<Term> data_behind(const Analysis& a, Term use) {
  const Terms& t = a.terms;
  std::vector<Term> parts{use};
  if (const ExitRule* exit = t.exit_rule(use)) parts.push_back(exit->goes_on);
  if (const SumRule* sum = t.sum_rule(use)) parts.push_back(sum->addend);
  if (const auto rule = a.trace.opaque_variables.find(t[use].leaf());
      rule != a.trace.opaque_variables.end()) {
    for (const Carried& variable : rule->second.variables)
      parts.insert(parts.end(), {variable.start, variable.next});
  }
  if (const ir::OpId op = t[t[use].leaf()].op; op && a.function[op].kind == ir::OpKind::Vote)
    parts.push_back(a.trace.values[ir::vote_parts(a.function[op]).value.index]);
  std::vector<Term> data;
  for (const Term part : parts) {
    if (part) std::ranges::copy(applications(t, part, kData), std::back_inserter(data));
  }
  return data;
}

// Whether it depends on a slot of this ring or of one that is declared later.
bool reads_ring(const Analysis& a, Term term, ir::OpId first) {
  const Terms& t = a.terms;
  const auto behind = [&](Term use) { return data_behind(a, use); };
  return std::ranges::any_of(reachable(applications(t, term, kData), behind), [&](Term use) {
    if (t[t[use].leaf()].role != Role::Loaded) return false;
    const ir::Op& storage = a.function[ir::storage_under(a.function, t[t[use].leaf()].op)];
    return storage.kind == ir::OpKind::Slot && storage.operand() >= first;
  });
}

// The race proof takes a thread to have left the loops before its store, so it puts no barrier after one that
// the writer alone may never leave.
bool may_never_come(const Analysis& a, const Touch& store, Term declared_under) {
  const std::vector<Term> around = a.trace.iterations(*store.at.context);
  return std::ranges::any_of(a.trace.loops, [&](const Loop& loop) {
    return loop.last && loop.position <= store.at.position && a.terms.range(loop.last).high >= kEndless &&
           std::ranges::count(around, loop.iteration) == 0 &&
           (a.terms.has(loop.last, kThread) ||
            a.terms.has(a.terms.without(loop.entry, declared_under), kThread));
  });
}

// For a slot: the body that fills it, and how many slots each side has finished before its own body.
struct Handover {
  const SlotUse* fill = nullptr;
  Term consumed{};
  Term produced{};
  Term is_counted{};  // No other run of a body has this one's count.
};

Term claim_of(const Analysis& a, const Touch& load, const std::vector<const Touch*>& writes,
              const Source& source, const Handover& slot) {
  Terms& t = a.terms;
  const Touch& store = *source.store;
  const Context& declared = *a.trace.declarations.at(backing_storage(a.function, load.memory.storage));
  const ir::Op& op = a.function[store.at.op];
  if (std::ranges::count(writes, &store) == 0 || op.kind != ir::OpKind::Store ||
      !a.trace.values[op.operands.back().index] ||
      (!slot.fill && may_never_come(a, store, a.trace.scopes[declared.scope].entry)))
    return t.boolean(true);
  TwoThreads threads(t, a.trace);  // With symbols that no guess can hold.
  const auto theirs = [&](Term term) { return threads.second(term, kInOneBlock); };
  const auto hits = [&](const Touch& write) {
    std::vector<Term> parts{theirs(write.at.condition), theirs(t.truth(a.trace.value(write.memory.guard))),
                            threads.first_holds_second(a.trace.within_block(t, declared.scope), kInOneBlock)};
    for (size_t i = 0; i < write.coordinates.size(); i++)
      parts.push_back(t.eq(theirs(write.coordinates[i]), load.coordinates[i]));
    for (const Term k : a.trace.iterations(declared)) parts.push_back(t.eq(theirs(k), k));
    return t.all(parts);
  };

  Rewriter in_run(t, kThread | kIteration);
  std::vector<Term> symbols = a.trace.iterations(*store.at.context);
  symbols.push_back(a.trace.thread);
  std::vector<Term> given{source.given};
  std::vector<Term> same_run;
  for (const Term symbol : symbols) {
    in_run.replace(theirs(symbol), source.run.at(symbol));
    given.push_back(t.inside(source.run.at(symbol), t.range(symbol)));
    same_run.push_back(t.eq(theirs(symbol), source.run.at(symbol)));
  }
  const Moment stored{store.at, [&](Term term) { return in_run(theirs(term)); }};
  const Moment seen = slot.fill ? Moment{{{}, slot.fill->end, {}, {}, slot.fill->at.context}, stored.in}
                                : Moment{load.at, std::identity()};
  given.insert(given.end(), {in_run(hits(store)), precedes(a, stored, seen)});
  const Term is_made = t.all(given);
  for (const Touch* other : writes) {
    const Term between = t.all({is_made, hits(*other), precedes(a, {other->at, theirs}, seen),
                                t.negation(precedes(a, {other->at, theirs}, stored)),
                                t.negation(t.all({t.boolean(other == &store), t.all(same_run)}))});
    if (!rules_out(a, {between}, Effort::Quick)) return t.boolean(true);
  }

  const Term is_its_slot =
      slot.fill ? t.all({t.eq(slot.consumed, stored.in(slot.produced)), stored.in(slot.is_counted)})
                : t.boolean(true);
  const Term value = stored.in(a.trace.value(op.operands.back()));
  const ir::OpId ring = slot.fill ? slot.fill->ring : ir::OpId{};
  if (reads_ring(a, t.all({is_made, is_its_slot}), ring) || reads_ring(a, value, ring))
    return t.boolean(true);
  std::vector<Term> claims{t.implies(t.all({is_made, is_its_slot, t.truth(a.trace.value(load.memory.guard))}),
                                     t.eq(a.trace.value(load.at.op), value))};
  for (const auto& [last, iteration] : source.ends) claims.push_back(exit_seen_from(t, last, iteration));
  return t.all(claims);
}

// To the load's array, or to the same member in any slot of its ring.
std::vector<const Touch*> writes_for(const Analysis& a, const Touch& load) {
  const auto layout = [&](const Touch& touch) {
    const ir::Op& array = a.function[touch.memory.array];
    return std::tuple{backing_storage(a.function, touch.memory.storage), array.info<ir::ArrayInfo>().offset,
                      array.info<ir::ArrayInfo>().element, a.trace.values_of(ir::array_parts(array).strides)};
  };
  std::vector<const Touch*> writes;
  for (const Touch& touch : a.trace.touches) {
    if (touch.memory.may_write() && layout(touch) == layout(load)) writes.push_back(&touch);
  }
  return writes;
}

// The last iteration of an endless loop counts as unfinished, though its tests may pass. A run of a body
// there would share its count with the next after the loop, if there is one.
Term is_counted_later(const Analysis& a, Counts& counts, const Endpoint& producer, const SlotUse& fill) {
  const size_t outer = a.trace.rings.at(fill.ring).at.context->loops.size();
  const bool is_in_last_loop = common_depth(fill.at, counts.uses_of(producer).back()->at) > outer;
  std::vector<Term> parts;
  for (size_t depth = outer + (is_in_last_loop ? 1 : 0); depth < fill.at.context->loops.size(); depth++) {
    const Loop& loop = a.trace.loops[fill.at.context->loops[depth]];
    if (counts.must_finish(loop, fill.at))
      parts.push_back(a.terms.lt(loop.iteration, a.terms.constant(kEndless)));
  }
  return a.terms.all(parts);
}

// A consumer's slot is the one that the producer filled after as many others.
void state_for_slot(const Analysis& a, const Touch& load, Term leaf, const std::vector<const Touch*>& writes,
                    const Source& source) {
  const ir::OpId ring = a.function[load.memory.storage].operand();
  for (const Network& network : find_networks(a.function)) {
    if (std::ranges::count(network.rings, ring) == 0) continue;
    Counts counts(a, network, Guards::Kept);
    const auto body_around = [&](const Endpoint& end, const Point& at) {
      const auto found =
          std::ranges::find_if(counts.uses_of(end), [&](const SlotUse* use) { return use->holds(at); });
      return end.ring == ring && found != counts.uses_of(end).end() ? *found : nullptr;
    };
    for (const Endpoint& producer : network.ends) {
      for (const Endpoint& consumer : network.ends) {
        const SlotUse* fill = body_around(producer, source.store->at);
        const SlotUse* use = body_around(consumer, load.at);
        if (!fill || !use || !producer.produces || !producer.faces(consumer)) continue;
        const Term is_counted = is_counted_later(a, counts, producer, *fill);
        const Handover slot{fill, counts.before(consumer, use->at), counts.before(producer, fill->at),
                            is_counted};
        const Term claim = claim_of(a, load, writes, source, slot);
        a.terms.state({{counts.in(consumer.group, leaf)}, counts.in(consumer.group, claim)});
      }
    }
  }
}

}  // namespace

void state_relayed_values(const Analysis& a) {
  // The argument above is made for barriers, and not for latches that order the parts of a block.
  if (a.trace.has_narrow_arrivals) return;
  for (const Touch& load : a.trace.touches) {
    const Term value = a.trace.values[load.at.op.index];
    if (a.function[load.at.op].kind != ir::OpKind::Load || !value ||
        !a.trace.declarations.contains(load.memory.storage) ||
        a.trace.written_unsafely.contains(backing_storage(a.function, load.memory.storage)))
      continue;
    const Term leaf = application_for(a.terms, value, load.memory.array);
    const std::vector<const Touch*> writes = writes_for(a, load);
    for (const Source& source : leaf ? a.advisor.guess_sources(a, load, writes) : std::vector<Source>{}) {
      if (a.function[load.memory.storage].kind == ir::OpKind::Slot) {
        state_for_slot(a, load, leaf, writes, source);
      } else {
        a.terms.state({{leaf}, claim_of(a, load, writes, source, {})});
      }
    }
  }
}

}  // namespace safecuda::checker
