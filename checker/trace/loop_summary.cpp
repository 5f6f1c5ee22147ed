#include "checker/trace/loop_summary.h"

#include <algorithm>
#include <set>
#include <utility>

#include "checker/logic/rewrite.h"

namespace safecuda::checker {
namespace {

constexpr Traits kLoopTraits = kIteration | kPlaceholder;

// A term that is equal to this one modulo the type's size, with the wraps that cannot matter taken out.
Term unwrapped(Terms& terms, Term term, ir::Type type) {
  Polynomial parts = terms.polynomial(term);
  for (auto& part : parts.parts) {
    const Node& node = terms[part.first];
    if ((node.kind == Kind::Wrap || node.kind == Kind::Overflow) &&
        ir::size_of(node.type()) >= ir::size_of(type) && terms.has(part.first, kPlaceholder)) {
      part.first = unwrapped(terms, node.args[0], type);
    }
  }
  return terms.sum(parts);
}

}  // namespace

Term Counter::value(Terms& terms, Term iteration) const {
  const Term moved = terms.mul(iteration, step);
  const Term exact = rule.advance() == ir::OpKind::Add ? terms.add(start, moved) : terms.sub(start, moved);
  if (advances) return exact;
  return terms.choice(terms.lt(terms.constant(0), step), exact, terms.wrap(Kind::Wrap, exact, rule.type));
}

Term Counter::admits(Terms& terms, Term iteration) const {
  const auto [low, high] = rule.in_order(value(terms, iteration), bound);
  return terms.not_negative(terms.add(terms.sub(high, low), rule.slack()));
}

Term Counter::trips(Terms& terms) const {
  const auto [low, high] = rule.in_order(start, bound);
  const Term room = terms.add(terms.sub(high, low), rule.slack() + 1);
  return terms.quotient(terms.add(terms.max(room, terms.constant(0)), terms.add(step, -1)), step);
}

Wide Counter::most_trips(const Terms& terms) const {
  const auto [first, last] = rule.in_order(start, bound);
  const Wide low = std::max(terms.range(first).low, ir::min_of(rule.type));
  const Wide high = std::min(terms.range(last).high, ir::max_of(rule.type));
  const Wide least_step = std::max<Wide>(terms.range(step).low, 1);
  return (std::max<Wide>(high - low + rule.slack() + 1, 0) + least_step - 1) / least_step;
}

LoopSummary::LoopSummary(Terms& terms, Trace& trace, Recurrences& recurrences, Probe probe, Proves proves,
                         GuessInvariants guess_invariants)
    : t_(terms),
      trace_(trace),
      recurrences_(recurrences),
      probe_(std::move(probe)),
      proves_(std::move(proves)),
      forms_(probe_.variables.size()),
      invariants_(terms.boolean(true)),
      ranges_(terms.boolean(true)) {
  breaks_ = !probe_.counter || !probe_.counter->advances || !t_.is(probe_.finishes, true);
  find_affine();
  find_saturating();
  find_tables();
  find_overwritten();
  const LoopGuesses guesses = guess_invariants(t_, probe_, mapped(forms_, &Form::always));
  make_opaque();
  find_end(guesses.ends);
  if (!drop_all_wraps()) drop_wraps();
  if (!last_) find_last();
  find_invariants(guesses.invariants);
}

std::optional<size_t> LoopSummary::variable_of(Term term) const {
  const Node& node = t_[term];
  if (node.kind != Kind::Apply) return std::nullopt;
  for (size_t i = 0; i < probe_.variables.size(); i++) {
    if (t_[probe_.variables[i].placeholder].leaf() == node.leaf()) return i;
  }
  return std::nullopt;
}

// Whether a term of the probe may differ from one iteration to the next.
bool LoopSummary::varies(Term term) const {
  std::vector<Term> order;
  visit_subterms(t_, term, [&](Term part) {
    if (!t_.has(part, kLoopTraits) || varies_.contains(part)) return false;
    order.push_back(part);
    return true;
  });
  std::ranges::sort(order);
  const auto known = [&](Term part) { return t_.has(part, kLoopTraits) && varies_.at(part); };
  for (const Term part : order) {
    varies_[part] =
        part == probe_.iteration || variable_of(part) || std::ranges::any_of(t_[part].args, known);
  }
  return known(term);
}

LoopSummary::Slice LoopSummary::slice_of(Term root) const {
  Slice slice;
  std::set<Term> inputs;
  std::vector<Term> work{root};
  while (!work.empty()) {
    const Term next = work.back();
    work.pop_back();
    visit_subterms(t_, next, [&](Term term) {
      if (!varies(term)) {
        if (t_.has(term, kThread | kBlock | kLoopTraits)) inputs.insert(term);
        return false;
      }
      // Another thread's variable is fixed by which thread that is, and by the outer iterations.
      const auto variable = variable_of(term);
      if (!variable || term != probe_.variables[*variable].placeholder) {
        slice.is_closed &= t_[term].kind != Kind::Apply || t_[t_[term].leaf()].role != Role::Placeholder;
        return true;
      }
      if (slice.variables.insert(*variable).second) {
        work.push_back(probe_.variables[*variable].start);
        work.push_back(probe_.variables[*variable].next);
      }
      return false;
    });
  }
  slice.inputs.assign(inputs.begin(), inputs.end());
  return slice;
}

// For a variable's placeholder, or for the test that ends the loop. Only pipelines compare different loops.
LeafId LoopSummary::function_of(Term root, Slice& slice, Leaf leaf) {
  if (!slice.is_closed || trace_.rings.empty()) return t_.declare(std::move(leaf));
  const auto depth = static_cast<Wide>(probe_.outer_iterations.size());
  std::vector<Term> definition{root, probe_.iteration, t_.constant(depth)};
  for (const size_t i : slice.variables) {
    const Carried& variable = probe_.variables[i];
    definition.insert(definition.end(), {variable.placeholder, variable.start, variable.next});
  }
  return recurrences_.function_of(definition, slice.inputs, std::move(leaf));
}

Term LoopSummary::at(Term term, Term iteration) const {
  return substitute(t_, term, probe_.iteration, iteration);
}

Term LoopSummary::closed(Term term, Term iteration) const {
  Rewriter close(t_, kPlaceholder, [&](Term part, const std::vector<Term>& args) -> std::optional<Term> {
    const auto variable = variable_of(part);
    if (!variable) return std::nullopt;
    return substitute(t_, forms_[*variable].begun, trace_.thread, args.back());
  });
  return at(close(term), iteration);
}

Term LoopSummary::admits(Term iteration) const {
  return probe_.counter ? probe_.counter->admits(t_, iteration) : t_.boolean(true);
}

Term LoopSummary::goes_on() const {
  return t_.all({admits(probe_.iteration), closed(probe_.finishes, probe_.iteration)});
}

Term LoopSummary::begins(Term iteration) const {
  return t_.all({admits(iteration), breaks_ ? t_.le(iteration, last_) : t_.boolean(true)});
}

Wide LoopSummary::most_iterations() const {
  const Wide most =
      probe_.counter && probe_.counter->advances ? probe_.counter->most_trips(t_) : kEndless + 1;
  return breaks_ ? std::min(most, t_.range(last_).high + 1) : most;
}

bool LoopSummary::may_be_endless() const {
  return (!probe_.counter || !probe_.counter->advances) && t_.range(last_).high >= kEndless;
}

Term LoopSummary::head(size_t variable, Term iteration) const {
  return at(forms_[variable].begun, iteration);
}

Term LoopSummary::final_value(size_t variable) const { return at(forms_[variable].always, last_); }

// What it takes to get to an iteration: the first and the previous one went on.
Term LoopSummary::history(Term iteration) const {
  if (!breaks_ || (last_ && t_[last_].kind != Kind::Apply)) return t_.boolean(true);
  const Term zero = t_.constant(0);
  const Term previous = t_.add(iteration, -1);
  return t_.implies(t_.lt(zero, iteration), t_.all({at(goes_on(), zero), at(goes_on(), previous)}));
}

Term LoopSummary::facts_within(Term iteration) const {
  return t_.all({history(iteration), at(t_.all({invariants_, ranges_}), iteration)});
}

Term LoopSummary::facts_after() const {
  if (!breaks_) return at(invariants_, last_);
  const Term ended = t_.all({t_.lt(last_, t_.constant(kEndless)), at(invariants_, last_)});
  if (t_[last_].kind != Kind::Apply) return ended;
  return t_.all({ended, history(last_), t_.negation(at(goes_on(), last_)),
                 t_.implies(admits(last_), at(ranges_, last_))});
}

void LoopSummary::find_affine() {
  for (size_t i = 0; i < forms_.size(); i++) {
    const Carried& variable = probe_.variables[i];
    if (variable.next == variable.placeholder) {
      forms_[i] = {variable.start, variable.start};
    } else if (ir::is_integer(variable.type)) {
      const Term step = t_.sub(unwrapped(t_, variable.next, variable.type), variable.placeholder);
      if (varies(step) || t_.range(step).largest() > ir::max_of(ir::Type::U64)) continue;
      const Kind kind = t_[variable.next].kind == Kind::Wrap ? Kind::Wrap : Kind::Overflow;
      if (t_.range(step).largest() > kUnbounded / 4 / (t_.range(probe_.iteration).high + 1) &&
          t_.value_of(step))
        continue;
      const Term value = t_.wrap(kind, t_.add(variable.start, t_.mul(probe_.iteration, step)), variable.type);
      forms_[i] = {value, value, step};
    }
  }
}

// `if (next < end) next++;`
void LoopSummary::find_saturating() {
  for (size_t i = 0; i < forms_.size(); i++) {
    const Carried& variable = probe_.variables[i];
    const Node update = t_[variable.next];
    if (forms_[i].always || !ir::is_integer(variable.type) || update.kind != Kind::Choice) continue;
    const bool moves_if_true = update.args[2] == variable.placeholder;
    const Term moves = moves_if_true ? update.args[0] : t_.negation(update.args[0]);
    if (update.args[moves_if_true ? 2 : 1] != variable.placeholder ||
        unwrapped(t_, update.args[moves_if_true ? 1 : 2], variable.type) != t_.add(variable.placeholder, 1))
      continue;
    if (!t_.side_of(moves)) continue;
    const Term end = t_.add(t_.add(t_.side_of(moves), 1), variable.placeholder);
    if (varies(end) || t_.range(end).high > variable.range.high) continue;
    const Term value = t_.max(variable.start, t_.min(t_.add(variable.start, probe_.iteration), end));
    forms_[i] = {value, value};
  }
}

// `live = t > step;`, or `for (long t = take(c, 1); t < n; t = take(c, 1))`, and what follows such a
// variable.
void LoopSummary::find_overwritten() {
  const Term k = probe_.iteration;
  const auto is_known = [&](Term leaf) { return !variable_of(leaf) || forms_[*variable_of(leaf)].always; };
  for (bool found = true; std::exchange(found, false);) {
    for (size_t i = 0; i < forms_.size(); i++) {
      const Carried& variable = probe_.variables[i];
      if (forms_[i].always || (!ir::is_integer(variable.type) && variable.type != ir::Type::Bool) ||
          !std::ranges::all_of(applications(t_, variable.next, kPlaceholder), is_known))
        continue;
      const Term previous = closed(variable.next, t_.add(k, -1));
      const Term value = t_.choice(t_.zero(k), variable.start, previous);
      forms_[i] = {value, value};
      found = true;
    }
  }
}

void LoopSummary::make_opaque() {
  for (size_t i = 0; i < forms_.size(); i++) {
    if (forms_[i].always) continue;
    std::vector<Term> args = probe_.outer_iterations;
    args.push_back(probe_.iteration);
    const Carried& variable = probe_.variables[i];
    Slice slice = slice_of(variable.placeholder);
    const LeafId leaf = function_of(variable.placeholder, slice, {Role::Opaque, variable.range});
    VariableRule rule{variable.placeholder, probe_.iteration, slice.inputs, {}, slice.is_closed};
    for (const size_t source : slice.variables) rule.variables.push_back(probe_.variables[source]);
    trace_.opaque_variables.try_emplace(leaf, std::move(rule));
    for (const Term input : slice.inputs) args.push_back(t_[input].is_boolean() ? t_.flag(input) : input);
    const Term value = t_.apply(leaf, std::move(args));
    forms_[i] = {value, value, {}, true};
  }
}

// Most loops overflow nowhere. One induction shows that for the affine variables and the tests together,
// where each needs the other: `i + 3 * step < n` bounds `i` only if it does not wrap itself.
bool LoopSummary::drop_all_wraps() {
  if (last_ || !t_.has(probe_.finishes, kOverflow)) return false;
  const std::vector<Form> wrapping = forms_;
  const Term k = probe_.iteration;
  std::vector<Term> fits;
  for (size_t i = 0; i < forms_.size(); i++) {
    if (!forms_[i].step || t_[forms_[i].always].kind != Kind::Overflow) continue;
    forms_[i].begun = t_.add(probe_.variables[i].start, t_.mul(k, forms_[i].step));
    fits.push_back(t_.inside(forms_[i].begun, probe_.variables[i].range));
  }
  Rewriter unbounded(t_, kOverflow, [&](Term term, const std::vector<Term>& args) -> std::optional<Term> {
    if (t_[term].kind != Kind::Overflow || !varies(term)) return std::nullopt;
    fits.push_back(t_.inside(closed(args[0], k), t_.range(term)));
    return args[0];
  });
  const Term finishes = std::exchange(probe_.finishes, unbounded(probe_.finishes));
  const Term claim = t_.all(fits);
  const Term next = t_.add(k, 1);
  if (proves_(at(claim, t_.constant(0))) &&
      proves_(t_.implies(t_.all({ranges_, claim, goes_on(), admits(next)}), at(claim, next)))) {
    ranges_ = t_.all({ranges_, claim});
    return true;
  }
  forms_ = wrapping;
  probe_.finishes = finishes;
  return false;
}

// By induction: it starts within its type, and each iteration that leads to another leaves it there.
void LoopSummary::drop_wraps() {
  const Term k = probe_.iteration;
  const Term next = t_.add(k, 1);
  for (size_t i = 0; i < forms_.size(); i++) {
    const Carried& variable = probe_.variables[i];
    if (!forms_[i].step) continue;
    const Term exact = t_.add(variable.start, t_.mul(k, forms_[i].step));
    if (exact == forms_[i].always) continue;
    forms_[i].begun = exact;
    const Term fits = t_.inside(exact, variable.range);
    const Term assumed = t_.all(
        {ranges_, fits, history(k), goes_on(), admits(next), last_ ? t_.lt(k, last_) : t_.boolean(true)});
    if (proves_(t_.implies(assumed, t_.inside(t_.add(exact, forms_[i].step), variable.range)))) {
      ranges_ = t_.all({ranges_, fits});
    } else {
      forms_[i].begun = forms_[i].always;
    }
  }
}

void LoopSummary::find_last() {
  if (!breaks_) {
    last_ = probe_.counter->trips(t_);
    return;
  }
  const Term condition = goes_on();
  Slice slice = slice_of(condition);
  const Role role = t_.has(condition, kData) ? Role::Opaque : Role::Exit;
  const LeafId leaf = function_of(condition, slice, {role, t_.range(probe_.iteration), "", probe_.op});
  ExitRule rule{{}, probe_.iteration, {}};
  std::vector<Term> args;
  Rewriter abstract(t_, ~Traits{0});
  for (const Term input : slice.inputs) {
    const bool is_boolean = t_[input].is_boolean();
    args.push_back(is_boolean ? t_.flag(input) : input);
    rule.inputs.push_back(t_.symbol({Role::Placeholder, t_.range(args.back())}));
    abstract.replace(input, is_boolean ? t_.truth(rule.inputs.back()) : rule.inputs.back());
  }
  rule.goes_on = abstract(condition);
  t_.define(leaf, rule);
  last_ = t_.apply(leaf, std::move(args));
}

}  // namespace safecuda::checker
