#include "checker/two_threads.h"

#include "target/target.h"

namespace safecuda::checker {

namespace {

// An Exit leaf stops at the top of its range, whatever its loop would do there. A loop that is entered cannot
// go on from there, but the leaf has a value for inputs with which none is, such as a step of 0.
Term stops_at(Terms& t, const ExitRule& rule, Term last) {
  return t.implies(t.lt(last, t.constant(t.range(last).high)),
                   t.negation(goes_on_after(t, rule, t[last].args, last)));
}

// The trace has these facts too, but only until the loops around that loop end.
Term definition_of_exit(Terms& t, const ExitRule& rule, Term last) {
  const std::vector<Term> inputs = t[last].args;
  const auto goes_on = [&](Term iteration) { return goes_on_after(t, rule, inputs, iteration); };
  const Term zero = t.constant(0);
  return t.all({stops_at(t, rule, last),
                t.implies(t.lt(zero, last), t.all({goes_on(zero), goes_on(t.add(last, -1))}))});
}

}  // namespace

TwoThreads::TwoThreads(Terms& terms, const Trace& trace) : t_(terms), trace_(trace) {
  for (const Traits traits : {0, +kBlock, +kIteration, kBlock | kIteration}) {
    copies_.emplace_back(t_, traits | kThread,
                         [this](Term term, const std::vector<Term>& args) -> std::optional<Term> {
                           if (t_[term].kind != Kind::Apply || !args.empty()) return std::nullopt;
                           const auto [twin, is_new] = twins_.try_emplace(term);
                           if (is_new) twin->second = t_.symbol(t_[t_[term].leaf()]);
                           return twin->second;
                         });
  }
}

Term TwoThreads::second(Term term, Apart apart) {
  return copies_[(apart.block ? 1 : 0) + (apart.iterations ? 2 : 0)](term);
}

Term TwoThreads::same_block(Apart apart) {
  std::vector<Term> same;
  same.reserve(trace_.block.size());
  for (const Term index : trace_.block) same.push_back(t_.eq(index, second(index, apart)));
  return t_.all(same);
}

Term TwoThreads::same_warp(Apart apart) {
  const Term warp = t_.div(trace_.thread, kWarpSize);
  return t_.all({same_block(apart), t_.eq(warp, second(warp, apart))});
}

Term TwoThreads::same_thread(Apart apart) {
  return t_.all({same_block(apart), t_.eq(trace_.thread, second(trace_.thread, apart))});
}

Term TwoThreads::holds(const Group& group, Term thread, Term block, Apart apart) {
  if (group.unit == ir::Unit::Grid) return t_.boolean(true);
  const bool of_threads = group.unit == ir::Unit::Thread;
  if (!of_threads && (!apart.block || t_.value_of(group.size) == Wide{1})) return same_block(apart);
  const Term place = t_.sub(of_threads ? thread : block, group.first);
  return t_.all(
      {of_threads ? same_block(apart) : t_.boolean(true), t_.not_negative(place), t_.lt(place, group.size)});
}

Term TwoThreads::first_holds_second(const Group& group, Apart apart) {
  return holds(group, second(trace_.thread, apart), second(trace_.block_id, apart), apart);
}

Term TwoThreads::second_holds_first(const Group& group, Apart apart) {
  if (group.unit == ir::Unit::Grid) return t_.boolean(true);
  return holds({group.unit, second(group.first, apart), second(group.size, apart)}, trace_.thread,
               trace_.block_id, apart);
}

std::vector<Term> TwoThreads::facts(const Point& first, const Point& second, Apart apart) {
  std::vector<Term> both = trace_.facts_at(first.facts);
  for (const Term fact : trace_.facts_at(second.facts)) both.push_back(this->second(fact, apart));
  return both;
}

Term goes_on_after(Terms& terms, const ExitRule& rule, const std::vector<Term>& inputs, Term iteration) {
  Rewriter instance(terms, kIteration | kPlaceholder);
  instance.replace(rule.iteration, iteration);
  for (size_t i = 0; i < inputs.size(); i++) instance.replace(rule.inputs[i], inputs[i]);
  return instance(rule.goes_on);
}

// If one loop ends before another, then in that iteration the one stops and the other goes on.
Term TwoThreads::exit_axioms(Term formula, Loops loops) {
  std::vector<Term> axioms;
  const std::vector<Term> leaves = applications(t_, formula, kExit | kData);
  for (const Term early : leaves) {
    const auto rule = trace_.exits.find(t_[early].leaf());
    if (rule == trace_.exits.end()) continue;
    if (loops == Loops::Any) axioms.push_back(definition_of_exit(t_, rule->second, early));
    for (const Term late : leaves) {
      const auto late_rule = trace_.exits.find(t_[late].leaf());
      if (late == early || late_rule == trace_.exits.end() || (loops == Loops::Same && late_rule != rule))
        continue;
      axioms.push_back(t_.implies(t_.lt(early, late),
                                  t_.all({stops_at(t_, rule->second, early),
                                          goes_on_after(t_, late_rule->second, t_[late].args, early)})));
    }
  }
  return t_.all(axioms);
}

// Takes from one counter do not overlap until it saturates. One that is never made counts as saturated.
Term TwoThreads::take_axioms(Term formula) {
  std::vector<Term> takes = applications(t_, formula, kTaken);
  std::erase_if(takes, [&](Term leaf) { return t_[t_[leaf].leaf()].role != Role::Taken; });
  const auto agree = [&](const Node& a, const Node& b, size_t count) {
    std::vector<Term> same;
    for (size_t i = 1; i < count; i++) same.push_back(t_.eq(a.args[i], b.args[i]));
    return t_.all(same);
  };
  const Term limit = t_.constant(ir::kCounterLimit);
  std::vector<Term> axioms;
  for (size_t i = 0; i < takes.size(); i++) {
    for (size_t j = 0; j < i; j++) {
      const Node& a = t_[takes[i]];
      const Node& b = t_[takes[j]];
      if (a.args[1] != b.args[1]) continue;
      const Term same_counter = agree(a, b, 2 + static_cast<size_t>(t_[a.args[1]].value));
      const Term same_take = a.leaf() == b.leaf() ? agree(a, b, a.args.size()) : t_.boolean(false);
      axioms.push_back(t_.any({t_.negation(same_counter), same_take, t_.le(limit, takes[i]),
                               t_.le(limit, takes[j]), t_.le(t_.add(takes[i], a.args[0]), takes[j]),
                               t_.le(t_.add(takes[j], b.args[0]), takes[i])}));
    }
  }
  return t_.all(axioms);
}

}  // namespace safecuda::checker
