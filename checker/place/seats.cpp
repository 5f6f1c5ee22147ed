// Guesses which seats are taken only after an access: those that its thread would name at the arrivals to
// come.
#include <set>

#include "checker/place/place.h"

namespace safecuda::checker {
namespace {

bool names_filler(const Analysis& a, Term term) {
  return std::ranges::any_of(applications(a.terms, term, kData), [&](Term leaf) {
    return std::ranges::count(a.trace.arrivals, a.terms[leaf].leaf(), &Arrival::filler) > 0;
  });
}

class SeatGuesser {
 public:
  SeatGuesser(const Analysis& analysis, const Access& access)
      : a_(analysis), t_(analysis.terms), access_(access) {}

  std::vector<Seat> guess() {
    for (const Arrival& arrival : a_.trace.arrivals) {
      if (arrival.place.at.position > access_.at.position) add_runs(arrival, {});
    }
    // One that stands before the access comes again in the next iteration of a loop around both.
    for (const Arrival& arrival : a_.trace.arrivals) {
      const size_t shared = common_depth(access_.at, arrival.place.at);
      if (arrival.place.at.position > access_.at.position || shared == 0) continue;
      const Term iteration = iteration_of(access_.at, shared - 1);
      add_runs(arrival, {{iteration, t_.add(iteration, 1)}});
    }
    return std::move(seats_);
  }

 private:
  Term iteration_of(const Point& point, size_t depth) const {
    return a_.trace.loops[point.context->loops[depth]].iteration;
  }

  // The iteration in which an index of the arrival is the access's index of the same place.
  Term solved(const Arrival& arrival, Term iteration) {
    std::vector<Term> indices = arrival.row;
    indices.push_back(arrival.seat);
    for (size_t d = 0; d < std::min(indices.size(), access_.coordinates.size()); d++) {
      for (const auto& [part, step] : t_.polynomial(indices[d]).parts) {
        if (part != iteration) continue;
        const Term distance = t_.sub(access_.coordinates[d], t_.sub(indices[d], t_.scale(part, step)));
        return t_.div(t_.scale(distance, step < 0 ? -1 : 1), magnitude(step));
      }
    }
    return {};
  }

  // A loop that holds only the arrival may go over the same rows as one that holds only the access.
  void add_runs(const Arrival& arrival, const Run& outer) {
    const Point& at = arrival.place.at;
    Run alike = outer;
    Run matching = outer;
    Run first = outer;  // As a leaf of a tree is written before the loop that climbs.
    for (size_t depth = common_depth(access_.at, at); depth < at.context->loops.size(); depth++) {
      const Term iteration = iteration_of(at, depth);
      const Term solution = solved(arrival, iteration);
      alike[iteration] =
          depth < access_.at.context->loops.size() ? iteration_of(access_.at, depth) : t_.constant(0);
      first[iteration] = t_.constant(0);
      matching[iteration] = solution ? solution : alike[iteration];
    }
    add(arrival, matching);
    if (alike != matching) add(arrival, alike);
    if (first != alike && first != matching && !a_.trace.opaque_variables.empty()) add(arrival, first);
  }

  // A variable with no closed form, in its loop's first iteration or in the one after the access.
  std::optional<Term> unfolded(Term term, const std::vector<Term>& args) {
    const auto& rules = a_.trace.opaque_variables;
    const auto found = t_[term].kind == Kind::Apply ? rules.find(t_[term].leaf()) : rules.end();
    if (found == rules.end() || found->second.variables.size() != 1) return std::nullopt;
    const VariableRule& rule = found->second;
    const Carried& variable = rule.variables.front();
    const size_t place = args.size() - rule.inputs.size() - 1;
    const Term own = t_[term].args[place];
    if (args[place] == t_.constant(0)) return variable.start;
    if (args[place] != t_.add(own, 1)) return std::nullopt;
    return substitute(t_, substitute(t_, variable.next, rule.iteration, own), variable.placeholder, term);
  }

  // Another group may take the seat in the thread's stead: the filler of an earlier row, or the one of its
  // block or cluster that arrives for all. So the seat is also tried without the conditions that choose that
  // group.
  void add(const Arrival& arrival, const Run& run) {
    bool is_unfolded = false;
    Rewriter in_run(t_, kIteration, [&](Term term, const std::vector<Term>& args) {
      const std::optional<Term> value = unfolded(term, args);
      is_unfolded |= value.has_value();
      return value;
    });
    for (const auto& [symbol, value] : run) in_run.replace(symbol, value);
    Seat seat{&arrival, arrival.row, in_run(arrival.seat), {}};
    for (Term& index : seat.row) index = in_run(index);
    const bool climbs = is_unfolded;

    const Term reached = in_run(arrival.place.at.condition);
    const Term further = t_.without(reached, access_.at.condition);
    std::vector<Term> own{t_.without(reached, further), in_run(arrival.takes)};
    std::vector<Term> anyones = own;
    for (const Term conjunct : t_.conjuncts(further)) {
      if (names_filler(a_, conjunct)) continue;
      own.push_back(conjunct);
      if (!t_.has(conjunct, kThread | kBlock) || t_.has(conjunct, kIteration)) anyones.push_back(conjunct);
    }
    std::set<Term> conditions{t_.all(own)};
    if (own != anyones) conditions.insert(t_.all({t_.all(anyones), access_.at.condition}));
    // Nothing shows that a thread goes on to climb a tree, and nobody else could take its seat.
    if (climbs) conditions = {t_.all({access_.at.condition, in_run(arrival.takes)})};
    for (const Term condition : conditions) {
      seat.condition = condition;
      if (!t_.is(condition, false)) seats_.push_back(seat);
    }
  }

  const Analysis& a_;
  Terms& t_;
  const Access& access_;
  std::vector<Seat> seats_;
};

}  // namespace

// Only a thread that has tested an arrival's result can be known to follow a filler.
std::vector<Seat> guess_seats(const Analysis& analysis, const Access& first, const Access& second) {
  if (!names_filler(analysis, second.at.condition)) return {};
  return SeatGuesser(analysis, first).guess();
}

}  // namespace safecuda::checker
