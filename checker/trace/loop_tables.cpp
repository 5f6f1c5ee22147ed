// Finds the loop variables whose values can be listed, by running the first iterations on terms.
#include "checker/logic/rewrite.h"
#include "checker/trace/loop_summary.h"

namespace safecuda::checker {
namespace {

// Enough for any integer to be doubled or halved to zero.
constexpr size_t kMaxSteps = 67;
// A variable whose values outgrow this is better left opaque.
constexpr int kMaxEntrySize = 600;
constexpr size_t kMaxSymbolicEntries = 33;

// The value in each iteration, where `values` repeat from `from` on.
Term cyclic_table(Terms& terms, Term iteration, const std::vector<Term>& values, size_t from) {
  const auto lead = static_cast<Wide>(from);
  const Wide period = static_cast<Wide>(values.size()) - lead;
  if (period == 1) return terms.table(iteration, values);
  const Term turning = terms.add(terms.mod(terms.add(iteration, -lead), period), lead);
  return terms.table(terms.choice(terms.lt(iteration, terms.constant(lead)), iteration, turning), values);
}

}  // namespace

std::optional<ListedOverflow> LoopSummary::first_overflow(size_t variable) const {
  const Node& next = t_[probe_.variables[variable].next];
  if (next.kind != Kind::Overflow || !t_[forms_[variable].always].tabular) return std::nullopt;
  for (Wide j = 0; j < std::min<Wide>(kMaxSteps, most_iterations() - 1); j++) {
    const auto exact = t_.value_of(closed(next.args[0], t_.constant(j)));
    if (exact && !Interval{*exact, *exact}.within(next.range)) return ListedOverflow{{}, {}, j + 1, *exact};
  }
  return std::nullopt;
}

void LoopSummary::find_tables() {
  const size_t count = forms_.size();
  const auto simulated = [&](size_t i) { return !forms_[i].always; };

  // values[i][j] is variable i at the top of iteration j, for as long as that is known.
  std::vector<std::vector<Term>> values(count);
  for (size_t i = 0; i < count; i++) {
    const Carried& variable = probe_.variables[i];
    const bool listable = ir::is_integer(variable.type) || variable.type == ir::Type::Bool;
    if (simulated(i) && listable) values[i].push_back(variable.start);
  }
  if (std::ranges::all_of(values, &std::vector<Term>::empty)) return;

  // Gives nothing if the term reads data, another thread, or a variable that is not known in that iteration.
  const auto in_iteration = [&](Term term, size_t j) -> std::optional<Term> {
    const Term index = t_.constant(static_cast<Wide>(j));
    Rewriter rewriter(t_, kIteration | kPlaceholder);
    rewriter.replace(probe_.iteration, index);
    for (const Term leaf : applications(t_, term, kIteration | kPlaceholder)) {
      if (leaf == probe_.iteration || !varies(leaf)) continue;
      const auto i = variable_of(leaf);
      if (!i || leaf != probe_.variables[*i].placeholder || (simulated(*i) && values[*i].size() <= j))
        return std::nullopt;
      rewriter.replace(leaf, simulated(*i) ? values[*i][j] : at(forms_[*i].always, index));
    }
    return rewriter(term);
  };

  std::vector<Term> tests;  // Whether each iteration goes on, for as long as that is known.
  bool ended = false;
  size_t steps = 0;
  for (; steps < kMaxSteps && !ended; steps++) {
    const Term admitted = admits(t_.constant(static_cast<Wide>(steps)));
    const std::optional<Term> finishes = in_iteration(probe_.finishes, steps);
    if (finishes && tests.size() == steps) tests.push_back(t_.all({admitted, *finishes}));
    ended = t_.is(admitted, false) || (finishes && t_.is(*finishes, false)) ||
            static_cast<Wide>(steps) == t_.range(probe_.iteration).high;
    bool any_known = false;
    for (size_t i = 0; i < count && !ended; i++) {
      if (values[i].size() <= steps) continue;
      const std::optional<Term> next = in_iteration(probe_.variables[i].next, steps);
      if (next && (t_[*next].tabular || t_[*next].size <= kMaxEntrySize)) values[i].push_back(*next);
      any_known |= values[i].size() > steps + 1;
    }
    if (!any_known && !ended) return;
  }

  // The variables that these terms follow, if they are all listed and nothing else changes.
  const auto sources_of = [&](Term root) -> std::optional<std::vector<size_t>> {
    std::vector<size_t> sources;
    for (std::vector<Term> work{root}; !work.empty();) {
      const Term term = work.back();
      work.pop_back();
      for (const Term leaf : applications(t_, term, kIteration | kPlaceholder)) {
        if (!varies(leaf)) continue;
        const auto i = variable_of(leaf);
        if (!i || values[*i].size() < steps) return std::nullopt;
        if (std::ranges::count(sources, *i) > 0) continue;
        sources.push_back(*i);
        work.push_back(probe_.variables[*i].next);
      }
    }
    return sources;
  };
  // The first two iterations, (from, to), at whose tops all of those hold the same.
  const auto cycle_of = [&](Term root) -> std::optional<std::pair<size_t, size_t>> {
    const auto sources = sources_of(root);
    for (size_t to = 1; sources && to < steps; to++) {
      for (size_t from = 0; from < to; from++) {
        if (std::ranges::all_of(*sources, [&](size_t i) { return values[i][from] == values[i][to]; }))
          return {{from, to}};
      }
    }
    return std::nullopt;
  };

  std::vector<Form> found = forms_;
  for (size_t i = 0; i < count; i++) {
    if (values[i].size() < steps) continue;
    const bool constants = std::ranges::all_of(values[i], [&](Term value) { return t_[value].tabular; });
    const auto cycle = cycle_of(probe_.variables[i].placeholder);
    const bool is_short = constants || steps <= kMaxSymbolicEntries || !t_.is(probe_.finishes, true);
    // A thread that climbs a tree of latches until it is at the root is followed by induction. A case for
    // each two of the levels that its type allows is too slow.
    const bool climbs =
        probe_.arrives && !probe_.counter && t_.has(probe_.variables[i].start, kThread | kBlock);
    if (climbs && !constants) continue;
    if (cycle) {
      const std::vector<Term> once(values[i].begin(),
                                   values[i].begin() + static_cast<ptrdiff_t>(cycle->second));
      found[i].always = found[i].begun = cyclic_table(t_, probe_.iteration, once, cycle->first);
    } else if (ended && is_short) {
      found[i].always = found[i].begun = t_.table(probe_.iteration, values[i]);
    }
  }

  // If the tests repeat, a loop that outlives one round of them never ends.
  const auto cycle = probe_.counter ? std::nullopt : cycle_of(probe_.finishes);
  const size_t needed = cycle ? cycle->second : steps;
  if (breaks_ && (ended || cycle) && tests.size() >= needed) {
    last_ = t_.constant(cycle ? kEndless : static_cast<Wide>(steps) - 1);
    for (size_t j = needed; j-- > 0;) last_ = t_.choice(tests[j], last_, t_.constant(static_cast<Wide>(j)));
  }
  forms_ = std::move(found);
}

}  // namespace safecuda::checker
