// Makes examples true where they involve loops with no closed form, by running the first iterations.
#include <algorithm>
#include <utility>

#include "checker/explain/examples.h"

namespace safecuda::checker {
namespace {

constexpr Wide kWrittenTrips = 3;
constexpr int kMaxWrittenLoops = 400;  // Nested loops multiply.

bool is_slot_content(const Analysis& a, const Leaf& leaf) {
  return leaf.role == Role::Loaded && space_of(a.function, leaf.op) == ir::OpKind::Slot;
}

class FirstTrips {
 public:
  explicit FirstTrips(const Analysis& analysis)
      : a_(analysis),
        t_(analysis.terms),
        written_(t_, kData | kExit,
                 [this](Term term, const std::vector<Term>& args) { return write_out(term, args); }) {}

  Term run(Term formula) {
    const Term written = written_(formula);
    return t_.all({written, t_.all(limits_), t_.boolean(loops_ <= kMaxWrittenLoops)});
  }

 private:
  std::optional<Term> write_out(Term term, const std::vector<Term>& args) {
    if (t_[term].kind != Kind::Apply) return std::nullopt;
    const ExitRule* exit = t_.exit_rule(term);
    const auto variable = a_.trace.opaque_variables.find(t_[term].leaf());
    const bool is_variable = variable != a_.trace.opaque_variables.end() && variable->second.is_closed;
    if ((!exit && !is_variable) || ++loops_ > kMaxWrittenLoops) return std::nullopt;
    return exit ? last_trip(*exit, args) : value(variable->second, args);
  }

  Term last_trip(const ExitRule& rule, const std::vector<Term>& inputs) {
    Term last = t_.constant(kWrittenTrips);
    std::vector<Term> all_go_on;
    for (Wide trip = kWrittenTrips; trip >= 0; trip--) {
      all_go_on.push_back(written_(goes_on_after(t_, rule, inputs, t_.constant(trip))));
      last = t_.choice(all_go_on.back(), last, t_.constant(trip));
    }
    limits_.push_back(t_.negation(t_.all(all_go_on)));
    return last;
  }

  Term value(const VariableRule& rule, std::span<const Term> args) {
    const Term iteration = args[args.size() - rule.inputs.size() - 1];
    Rewriter with_inputs(t_, ~Traits{0});
    for (size_t i = 0; i < rule.inputs.size(); i++) {
      const Term input = args.last(rule.inputs.size())[i];
      with_inputs.replace(rule.inputs[i], t_[rule.inputs[i]].is_boolean() ? t_.truth(input) : input);
    }
    Term result;
    Rewriter previous = with_inputs;
    for (Wide trip = 0; trip <= std::clamp<Wide>(t_.range(iteration).high, 0, kWrittenTrips); trip++) {
      Rewriter now = with_inputs;
      now.replace(rule.iteration, t_.constant(trip));
      for (const Carried& variable : rule.variables)
        now.replace(variable.placeholder, written_(previous(trip == 0 ? variable.start : variable.next)));
      const Term own = now(rule.own);
      result = trip == 0 ? own : t_.choice(t_.lt(iteration, t_.constant(trip)), result, own);
      previous = std::move(now);
    }
    limits_.push_back(t_.le(iteration, t_.constant(kWrittenTrips)));
    return result;
  }

  const Analysis& a_;
  Terms& t_;
  Rewriter written_;
  std::vector<Term> limits_;
  int loops_ = 0;
};

}  // namespace

bool has_untracked_value(const Analysis& analysis, Term term) {
  return std::ranges::any_of(applications(analysis.terms, term, kData), [&](Term use) {
    const LeafId leaf = analysis.terms[use].leaf();
    const ExitRule* exit = analysis.terms.exit_rule(use);
    return analysis.trace.opaque_variables.contains(leaf) ||
           is_slot_content(analysis, analysis.terms[leaf]) ||
           (exit && has_untracked_value(analysis, exit->goes_on));
  });
}

Term in_first_trips(const Analysis& analysis, Term formula) { return FirstTrips(analysis).run(formula); }

}  // namespace safecuda::checker
