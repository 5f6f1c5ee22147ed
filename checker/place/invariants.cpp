// Guesses where a loop ends, and what holds of its variables that have no closed form.
#include "checker/place/cursors.h"
#include "checker/place/place.h"

namespace safecuda::checker {
namespace {

// Enough for any integer to be doubled or halved to zero.
constexpr Wide kMostListed = 67;
constexpr int kLargestListed = 200;

// The variable moves to `value` where `guard` holds, and otherwise stays.
struct Move {
  Term guard;
  Term value;
};

class LoopGuesser {
 public:
  LoopGuesser(Terms& terms, const Probe& probe, const std::vector<Term>& forms)
      : t_(terms), probe_(probe), k_(probe.iteration), forms_(forms), closed_(terms, kPlaceholder) {
    for (size_t i = 0; i < forms.size(); i++) {
      if (forms[i]) closed_.replace(probe.variables[i].placeholder, forms[i]);
    }
  }

  LoopGuesses run() {
    for (const Term test : t_.conjuncts(closed_(probe_.finishes))) guess_end(test);
    for (size_t i = 0; i < forms_.size(); i++) {
      const Carried& variable = probe_.variables[i];
      if (forms_[i]) continue;
      if (variable.type == ir::Type::Bool) guess_flag(variable);
      if (!ir::is_integer(variable.type)) continue;
      guess_bounds(variable);
      guess_guarded(variable);
      if (probe_.arrives) guess_tested(variable);
    }
    return guesses_;
  }

 private:
  void guess(Term claim) { guesses_.invariants.push_back(claim); }
  Term at(Term term, Term iteration) { return substitute(t_, term, k_, iteration); }

  bool varies(Term term) const {
    return contains(t_, term, k_) || std::ranges::any_of(probe_.variables, [&](const Carried& variable) {
             return contains(t_, term, variable.placeholder);
           });
  }

  // Nothing can be guessed from what each iteration reads anew.
  bool follows_data(Term term) const {
    return std::ranges::any_of(applications(t_, term, kData), [&](Term use) { return varies(use); });
  }

  Term without_wraps(Term term) {
    return Rewriter(t_, kIteration | kPlaceholder, [&](Term part, const std::vector<Term>& args) {
      const bool wraps = t_[part].kind == Kind::Wrap || t_[part].kind == Kind::Overflow;
      return wraps && varies(part) ? std::optional(args[0]) : std::nullopt;
    })(term);
  }

  // What the test says is not 0, if it is a `!=`.
  Term difference_in(Term test) {
    const Node& equal = t_[t_.negation(test)];
    return equal.kind == Kind::Zero ? without_wraps(equal.args[0]) : Term{};
  }

  // `j != n` fails where the line of `j - n` crosses zero.
  void guess_end(Term test) {
    const Term difference = difference_in(test);
    if (!difference || !contains(t_, difference, k_)) return;
    const Term first = at(difference, t_.constant(0));
    const Term slope = t_.sub(at(difference, t_.constant(1)), first);
    if (varies(first) || varies(slope) || t_.add(first, t_.mul(k_, slope)) != difference) return;
    const Wide sign = t_.range(slope).high <= 0 ? 1 : -1;
    guesses_.ends.push_back(
        t_.quotient(t_.max(t_.scale(first, sign), t_.constant(0)), t_.scale(slope, -sign)));
  }

  void guess_bounds(const Carried& variable) {
    const Term x = variable.placeholder;
    const Term start = variable.start;
    for (const Term claim :
         {t_.le(start, x), t_.le(x, start), t_.not_negative(x), t_.le(x, t_.add(start, k_))})
      guess(claim);
    // As a cursor is that moves on by a count of votes, and so cannot wrap for a while.
    const Wide stride = t_.range(t_.sub(without_wraps(move_of(variable.next, x).value), x)).high;
    if (stride > 1 && stride <= kMaxBlockSize) guess(t_.le(x, t_.add(start, t_.scale(k_, stride))));
    if (const auto& counter = probe_.counter) {
      // As the index of the best element so far is.
      const auto [low, high] = counter->rule.in_order(counter->start, counter->bound);
      const bool stays_below =
          counter->rule.test() == ir::OpKind::Lt && counter->rule.advance() == ir::OpKind::Add;
      const Term top = stays_below ? t_.lt(x, high) : t_.le(x, high);
      guess(t_.any({t_.eq(x, start), t_.all({t_.le(low, x), top})}));
    }
    if (!contains(t_, probe_.finishes, x)) return;
    for (const Term claim : guess_rows(t_, probe_, variable)) guess(claim);
    // As a place in a heap is.
    for (const Term size : applications(t_, probe_.finishes, kParameter)) {
      if (t_[t_[size].leaf()].role == Role::Parameter) guess(t_.lt(x, size));
    }
    // As the ends of a binary search are.
    for (const Carried& other : probe_.variables) {
      if (other.placeholder != x && other.type == variable.type &&
          contains(t_, probe_.finishes, other.placeholder))
        guess(t_.le(x, other.placeholder));
    }
    // As a cursor is that stops where it equals the end.
    for (const Term test : t_.conjuncts(closed_(probe_.finishes))) {
      const Term difference = difference_in(test);
      if (!difference || !contains(t_, difference, x)) continue;
      guess(t_.not_negative(difference));
      guess(t_.not_negative(t_.scale(difference, -1)));
    }
  }

  // What the last iteration tested of the value that it left, as a thread that has come to a node of a tree
  // has filled that node's row.
  void guess_tested(const Carried& variable) {
    const Term x = variable.placeholder;
    const Term left = t_.symbol({Role::Placeholder, variable.range});
    for (const Term test : t_.conjuncts(closed_(probe_.finishes))) {
      const Term of_left = Rewriter(t_, kPlaceholder, [&](Term part, const std::vector<Term>&) {
        return part == variable.next ? std::optional(left) : std::nullopt;
      })(test);
      if (of_left == test || contains(t_, of_left, x)) continue;
      guess(t_.any({t_.zero(k_), substitute(t_, at(of_left, t_.add(k_, -1)), left, x)}));
    }
  }

  Move move_of(Term next, Term x) {
    const Node& node = t_[next];
    if (node.kind != Kind::Choice || (node.args[1] != x && node.args[2] != x))
      return {t_.boolean(true), next};
    const bool if_true = node.args[2] == x;
    const Move inner = move_of(node.args[if_true ? 1 : 2], x);
    return {t_.all({if_true ? node.args[0] : t_.negation(node.args[0]), inner.guard}), inner.value};
  }

  // A guard that never changes, or that stays false once it is, has let the variable move in each iteration
  // so far.
  void guess_guarded(const Carried& variable) {
    const Term x = variable.placeholder;
    const auto [guard, moved] = move_of(closed_(variable.next), x);
    if (t_.is(guard, true) || follows_data(guard) || follows_data(moved)) return;
    if (!varies(guard)) guess(t_.any({guard, t_.eq(x, variable.start)}));
    const Term step = t_.sub(without_wraps(moved), x);
    if (!varies(step) && t_.range(step).within(Interval::of(ir::Type::I32))) {
      const Term exact = t_.add(variable.start, t_.mul(k_, step));
      guess(t_.implies(guard, t_.eq(x, exact)));
      if (t_[moved].kind == Kind::Wrap || t_[moved].kind == Kind::Overflow)
        guess(t_.implies(guard, t_.eq(x, t_.wrap(t_[moved].kind, exact, variable.type))));
    } else if (const Term listed = listed_values(variable, moved)) {
      guess(t_.implies(guard, t_.eq(x, listed)));
    }
  }

  // Nothing if they go on changing, or outgrow a formula.
  Term listed_values(const Carried& variable, Term moved) {
    std::vector<Term> values{variable.start};
    for (Wide j = 0; j < t_.range(k_).high; j++) {
      const Term next = substitute(t_, at(moved, t_.constant(j)), variable.placeholder, values.back());
      if (next == values.back() && !contains(t_, moved, k_)) break;
      if (j == kMostListed || varies(next) || t_[next].size > kLargestListed) return {};
      values.push_back(next);
    }
    return t_.table(k_, values);
  }

  // One that can only be cleared, or only be set, has stayed through the first iteration and the previous
  // one.
  void guess_flag(const Carried& variable) {
    const Term next = closed_(variable.next);
    if (follows_data(next)) return;
    const auto after = [&](Wide held) {
      return substitute(t_, next, variable.placeholder, t_.constant(held));
    };
    for (const Wide held : {0, 1}) {
      if (after(1 - held) != t_.constant(1 - held)) continue;
      const auto is_held = [&](Term flag) { return t_.eq(flag, t_.constant(held)); };
      const Term stays = is_held(after(held));
      const Term has_stayed = t_.all({at(stays, t_.constant(0)), at(stays, t_.add(k_, -1))});
      guess(t_.implies(is_held(variable.placeholder),
                       t_.all({is_held(variable.start), t_.any({t_.zero(k_), has_stayed})})));
    }
  }

  Terms& t_;
  const Probe& probe_;
  Term k_;
  const std::vector<Term>& forms_;
  Rewriter closed_;
  LoopGuesses guesses_;
};

}  // namespace

LoopGuesses guess_invariants(Terms& t, const Probe& probe, const std::vector<Term>& forms) {
  return LoopGuesser(t, probe, forms).run();
}

}  // namespace safecuda::checker
