#include "checker/smt/prover.h"

#include <set>

#include "checker/logic/rewrite.h"
#include "checker/logic/scrambling.h"

namespace safecuda::checker {
namespace {

// In Z3's steps, of which it takes about a million a second.
constexpr unsigned kGlanceSteps = 5'000;
constexpr unsigned kEasySteps = 25'000;
constexpr unsigned kQuickSteps = 100'000;
constexpr unsigned kFullSteps = 400'000;
constexpr unsigned kBitVectorFactor = 4;  // Its steps are shorter.
constexpr int kNarrowBits = 18;
constexpr uint64_t kMaxSteps = 20'000'000;  // For one function.

// A Table's index, if it is a symbol, with the length of its longest Table.
std::optional<std::pair<Term, size_t>> table_index(const Terms& terms, Term formula) {
  std::map<Term, size_t> lengths;
  visit_subterms(terms, formula, [&](Term term) {
    const Node& node = terms[term];
    if (node.kind == Kind::Table && terms[node.args[0]].kind == Kind::Apply) {
      lengths[node.args[0]] = std::max(lengths[node.args[0]], node.args.size() - 1);
    }
    return terms.has(term, kTable);
  });
  if (lengths.empty()) return std::nullopt;
  return *lengths.begin();
}

// Whether its leaves are as small as thread numbers and shared indices are.
bool is_narrow(const Terms& terms, Term formula) {
  return std::ranges::all_of(applications(terms, formula, ~Traits{0}),
                             [&](Term leaf) { return terms.range(leaf).signed_width() <= kNarrowBits; });
}

// The solver tries values of wide data in vain, where all that matters is that a part of it is a digit.
bool equates_data(const Terms& terms, Term formula) {
  return std::ranges::any_of(terms.conjuncts(formula), [&](Term part) {
    return terms[part].kind == Kind::Zero && terms.has(part, kData);
  });
}

bool all_bounded(const Terms& terms, Term formula) {
  bool bounded = true;
  visit_subterms(terms, formula, [&](Term term) {
    bounded &= terms[term].is_boolean() || terms.range(term).bounded();
    return bounded;
  });
  return bounded;
}

// Nothing if the model's numbers have a product that no term can hold, which says nothing of the formula.
std::optional<bool> truth_in(Model& model, Term formula) {
  try {
    return model.holds(formula);
  } catch (const TooLarge&) {
    return std::nullopt;
  }
}

// How the bounds of loops come about rarely matters to the order of a pipeline's waits, and it is what takes
// the solver's time.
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

}  // namespace

bool Prover::rules_out_in_outline(Term goal, Topic topic) {
  return rules_out(outline_of(terms_, with_axioms(goal, topic)), {}, Effort::Quick);
}

const std::vector<LeafId>& Prover::leaves_of(Term term) {
  const auto [found, is_new] = leaves_.try_emplace(term);
  if (is_new) {
    for (const Term leaf : applications(terms_, term, ~Traits{0}))
      found->second.push_back(terms_[leaf].leaf());
  }
  return found->second;
}

Verdict Prover::decide(Term goal, const std::vector<Term>& facts, Effort effort, Topic topic) {
  goal = with_axioms(goal, topic);
  if (terms_.is(goal, false)) return Verdict::Impossible;
  std::set<LeafId> reached(leaves_of(goal).begin(), leaves_of(goal).end());
  std::vector<Term> chosen{goal};
  std::vector<Term> rest = facts;
  const auto choose = [&](Term fact) {
    const std::vector<LeafId>& leaves = leaves_of(fact);
    if (std::ranges::none_of(leaves, [&](LeafId leaf) { return reached.contains(leaf); })) return false;
    reached.insert(leaves.begin(), leaves.end());
    chosen.push_back(fact);
    return true;
  };
  while (std::erase_if(rest, choose) > 0) {
  }
  const Term formula = terms_.all(chosen);
  // If solving throws, what stays behind must prove nothing.
  const auto [found, is_new] = verdicts_.try_emplace({formula, effort}, Verdict::Unknown);
  if (is_new) found->second = solve(formula, effort).verdict;
  return found->second;
}

Answer Prover::solve(Term formula, Effort effort) {
  formula = with_axioms(formula, Topic::None);  // So that no example breaks the facts about its arrays.
  if (terms_.is(formula, false)) return {Verdict::Impossible};
  if (Model trivial(terms_, {}); truth_in(trivial, formula).value_or(false))
    return {Verdict::Possible, trivial};
  const bool full = effort == Effort::Full;
  const unsigned steps = full ? kFullSteps : kQuickSteps;
  const bool bitwise = terms_.has(formula, kBitwise);
  const bool nonlinear = terms_.has(formula, kNonlinear);
  const bool plain = !terms_.has(formula, kBitwise | kNonlinear | kTable);

  const bool suits_bits = !nonlinear && (bitwise || is_narrow(terms_, formula));
  const unsigned linear_steps = plain && !suits_bits ? steps : kEasySteps;
  // What a short try leaves open of these is settled sooner by their digits.
  const bool suits_digits = nonlinear || (plain && !suits_bits && equates_data(terms_, formula));

  Answer answer = attempt(formula, formula, Theory::Linear, suits_digits ? kGlanceSteps : linear_steps);
  const auto open = [&] { return answer.verdict == Verdict::Unknown; };
  if (open() && suits_digits) {
    const std::optional<Model> near_miss = std::move(answer.model);
    answer = by_chosen_lemmas(formula);
    if (open() && !near_miss) answer = attempt(formula, formula, Theory::Linear, linear_steps);
    if (open() && nonlinear && near_miss) answer = by_pinning(formula, answer.model.value_or(*near_miss));
  }
  const auto try_bits = [&] {
    if (!open() || !all_bounded(terms_, formula)) return;
    answer =
        attempt(formula, formula, Theory::BitVectors, holds_scrambled(terms_, formula) ? kEasySteps : steps);
  };
  if (suits_bits) try_bits();
  if (const auto index = open() && full ? table_index(terms_, formula) : std::nullopt) {
    return by_cases(formula, index->first, index->second);
  }
  Term helped = formula;
  for (const Topic topic : {Topic::Products, Topic::JointProducts}) {
    if (!open() || plain || is_exhausted() || (topic == Topic::JointProducts && !nonlinear)) break;
    helped = with_axioms(formula, topic);
    answer = attempt(formula, helped, Theory::Linear, steps);
    if (open() && nonlinear && answer.model && topic == Topic::Products)
      answer = by_pinning(formula, *answer.model);
  }
  if (open() && full && nonlinear) answer = attempt(formula, helped, Theory::Nonlinear, kQuickSteps);
  if (full && nonlinear && (bitwise || is_narrow(terms_, formula))) try_bits();
  if (open()) answer.model.reset();
  return answer;
}

Answer Prover::by_chosen_lemmas(Term formula) {
  if (!heuristics_.choose_lemmas || is_exhausted()) return {};
  Term helped;
  try {
    const std::vector<Lemma> chosen = heuristics_.choose_lemmas(terms_, formula);
    helped = terms_.all(
        {formula, axioms_for(terms_, {.formula = formula, .chosen = chosen}, Topic::ChosenLemmas)});
  } catch (const TooLarge&) {
    return {};  // A guess has outgrown a term, and another method may need none.
  }
  return helped == formula ? Answer{} : attempt(formula, helped, Theory::Linear, kQuickSteps);
}

// Most of what it pins does not depend on the near miss, and is solved once.
Answer Prover::by_pinning(Term formula, Model near_miss) {
  if (!heuristics_.find_model || is_exhausted()) return {};
  const auto solve_easier = [&](Term easier) {
    if (const auto known = without_model_.find(easier); known != without_model_.end())
      return Answer{known->second};
    Answer answer = attempt(easier, easier, Theory::Linear, kEasySteps);
    if (!answer.model) without_model_[easier] = answer.verdict;
    return answer;
  };
  try {
    std::optional<Model> model = heuristics_.find_model(terms_, formula, std::move(near_miss), solve_easier);
    return model && model->holds(formula) ? Answer{Verdict::Possible, std::move(model)} : Answer{};
  } catch (const TooLarge&) {
    return {};  // Two wide factors were pinned, and no term can hold their product.
  }
}

// With the index fixed, a Table is a constant, and what was made of it is plain arithmetic.
Answer Prover::by_cases(Term formula, Term index, size_t length) {
  const Interval range = terms_.range(index);
  for (size_t i = 0; i < length; i++) {
    const Interval values{i == 0 ? range.low : static_cast<Wide>(i),
                          i + 1 == length ? range.high : static_cast<Wide>(i)};
    if (values.low > values.high || !values.within(range)) continue;
    Rewriter fix(terms_, terms_[index].traits,
                 [&](Term term, const std::vector<Term>& args) -> std::optional<Term> {
                   if (terms_[term].kind != Kind::Table || args[0] != index) return std::nullopt;
                   return args[std::min(i + 1, args.size() - 1)];
                 });
    if (values.low == values.high) fix.replace(index, terms_.constant(values.low));
    Answer answer = solve(terms_.all({fix(formula), terms_.inside(index, values)}), Effort::Full);
    if (answer.verdict != Verdict::Impossible) return answer;
  }
  return {Verdict::Impossible};
}

bool Prover::is_exhausted() const { return hard_steps_ > heuristics_.most_hard_steps; }

// `helped` is the formula with lemmas. A model of an abstraction counts only if the formula holds in it;
// otherwise it comes back as a near miss, with no verdict.
Answer Prover::attempt(Term formula, Term helped, Theory theory, unsigned steps) {
  const uint64_t before = solver_.effort_spent();
  if (before - start_ > kMaxSteps) throw TooLarge("its proof takes too many steps");
  if (is_exhausted() && (theory != Theory::Linear || helped != formula)) return {};
  const unsigned factor = theory == Theory::BitVectors ? kBitVectorFactor : 1;
  Solution solution = solver_.solve(terms_, helped, theory, is_exhausted() ? kEasySteps : steps * factor);
  hard_steps_ += std::max<uint64_t>((solver_.effort_spent() - before) / factor, kEasySteps) - kEasySteps;
  if (solution.verdict != Verdict::Possible) return {solution.verdict};
  Model model(terms_, std::move(solution.values));
  const std::optional<bool> holds = truth_in(model, formula);
  if (!holds) return {};
  return {*holds ? Verdict::Possible : Verdict::Unknown, std::move(model)};
}

}  // namespace safecuda::checker
