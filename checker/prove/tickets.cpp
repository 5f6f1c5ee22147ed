// Finds the atomic additions whose results are tickets: two on one cell do not overlap.
//
// Whatever a cell holds at first, that is so modulo its type's size, while nothing else changes it and all
// that is added stays under that size. The advisor guesses a range of numbers for each run of an addition, as
// long as its amount. If no two of those overlap, the room that they lie in bounds the sum. Some numbers are
// left over, and a ticket that a formula names and no thread draws counts as one of those.
#include "checker/logic/axioms/laws.h"
#include "checker/prove/proofs.h"

namespace safecuda::checker {
namespace {

constexpr Apart kAnyTwoRuns{.block = true, .iterations = true};

class Tickets {
 public:
  // They count upward for a `sign` of 1, and downward for -1.
  Tickets(const Analysis& analysis, TwoThreads& threads, const Touch& drawn, Wide sign)
      : a_(analysis),
        t_(analysis.terms),
        threads_(threads),
        sign_(sign),
        size_(Wide{1} << 8 * ir::size_of(op_of(drawn).type)) {
    for (const Touch& other : a_.trace.touches) {
      const auto* info = std::get_if<ir::AccessInfo>(&op_of(other).attribute);
      const bool is_atomic = other.memory.mode == ir::MemoryAccess::Mode::Atomic;
      if (other.memory.array == drawn.memory.array && other.memory.may_write() &&
          !(is_atomic && info && info->atomic == ir::AtomicKind::Load) &&
          !t_.is(same_cell(drawn, other), false))
        (is_atomic ? atomics_ : stores_).push_back(&other);
    }
  }

  // A Definition is never run, and each call is proved again.
  bool are_bounded() {
    Wide left = size_;
    for (const Touch* addition : atomics_) {
      if (!is_addition(*addition) || !a_.trace.values[op_of(*addition).operands.back().index]) return false;
      if (a_.function.kind == ir::FunctionKind::Definition) continue;
      left -= most(*addition) * (kMostLawful + 1);
      const std::vector<Share> guesses =
          a_.advisor.guess_shares(a_, *addition, amount(*addition), ticket(*addition));
      const auto share = std::ranges::find_if(guesses, [&](const Share& guess) {
        return Interval{guess.room, guess.room}.within({0, left}) && is_right(*addition, guess);
      });
      if (share == guesses.end()) return false;
      left -= share->room;
    }
    return true;
  }

  // The race proof keeps each plain store in program order with both, even where a latch could lead back.
  // So none lands between two additions that have none between them in that order.
  Term are_apart(const Touch& a, const Touch& b) {
    const Context* declared = declaration_of(a);
    size_t depth = declared ? declared->loops.size() : 0;
    for (const Touch* store : stores_) {
      if ((store->at.position < a.at.position) != (store->at.position < b.at.position))
        return t_.boolean(true);
      depth = std::max({depth, common_depth(store->at, a.at), common_depth(store->at, b.at)});
    }
    if (depth > common_depth(a.at, b.at)) return t_.boolean(true);
    const auto is_drawn = [&](const Touch& run) {
      return t_.all({guard(run), t_.le(amount(run), t_.constant(most(run)))});
    };
    std::vector<Term> given{are_rivals(a, b), is_drawn(a), theirs(is_drawn(b))};
    for (const LoopId loop : std::span(a.at.context->loops).first(depth))
      given.push_back(threads_.same(a_.trace.loops[loop].iteration, kAnyTwoRuns));
    std::vector<Term> overlaps;
    for (const Wide turn : {-size_, Wide{0}, size_})
      overlaps.push_back(overlap(a, t_.add(ticket(a), turn), b, ticket(b)));
    return t_.implies(t_.all(given), t_.negation(t_.any(overlaps)));
  }

 private:
  const ir::Op& op_of(const Touch& run) const { return a_.function[run.at.op]; }
  bool is_addition(const Touch& run) const {
    return op_of(run).kind == ir::OpKind::Atomic &&
           op_of(run).info<ir::AccessInfo>().atomic == ir::AtomicKind::Add;
  }
  Term theirs(Term term) { return threads_.second(term, kAnyTwoRuns); }
  Term guard(const Touch& run) { return t_.truth(a_.trace.value(run.memory.guard)); }
  Term amount(const Touch& run) {
    return t_.mod(t_.scale(a_.trace.value(op_of(run).operands.back()), sign_), size_);
  }
  Wide most(const Touch& run) { return std::min(t_.range(amount(run)).high, size_ / 128); }
  Term ticket(const Touch& run) {
    const Term value = a_.trace.values[run.at.op.index];
    return value ? t_.scale(value, sign_) : value;
  }
  const Context* declaration_of(const Touch& run) const {
    const auto found = a_.trace.declarations.find(run.memory.storage);
    return found == a_.trace.declarations.end() ? nullptr : found->second;
  }

  Term same_cell(const Touch& a, const Touch& b) {
    std::vector<Term> parts;
    for (size_t i = 0; i < a.coordinates.size(); i++)
      parts.push_back(t_.eq(a.coordinates[i], theirs(b.coordinates[i])));
    if (const Context* declared = declaration_of(a))
      parts.push_back(threads_.first_holds_second(a_.trace.within_block(t_, declared->scope), kAnyTwoRuns));
    return t_.all(parts);
  }

  Term are_rivals(const Touch& a, const Touch& b) {
    const Term same_run = t_.all({t_.boolean(&a == &b), threads_.same_thread(kAnyTwoRuns),
                                  threads_.same_iterations(a.at, kAnyTwoRuns)});
    return t_.all({same_cell(a, b), t_.negation(same_run)});
  }

  // Of the ranges that start there, and are as long as the amounts.
  Term overlap(const Touch& a, Term mine, const Touch& b, Term other) {
    return t_.lt(t_.max(mine, theirs(other)),
                 t_.min(t_.add(mine, amount(a)), theirs(t_.add(other, amount(b)))));
  }

  // A share may be made of the ticket itself, as in a loop that draws until one is too large. That is an
  // induction: the tickets so far are apart, up to the first run that would overfill the room.
  bool is_right(const Touch& run, const Share& share) {
    std::vector<Term> parts{run.at.condition, guard(run)};
    for (const LoopId id : run.at.context->loops) {
      const Loop& loop = a_.trace.loops[id];
      for (const Wide ahead : {0, 1})
        parts.push_back(exit_seen_from(t_, loop.last, t_.add(loop.iteration, ahead)));
    }
    const Term made = t_.all(parts);
    const Term fits = t_.all(
        {t_.not_negative(share.first), t_.le(t_.add(share.first, amount(run)), t_.constant(share.room))});
    const Term clash =
        t_.all({made, theirs(made), are_rivals(run, run), overlap(run, share.first, run, share.first),
                ticket(run) && contains(t_, share.first, a_.trace.value(run.at.op)) ? are_apart(run, run)
                                                                                    : t_.boolean(true)});
    return rules_out(a_, {t_.all({made, t_.negation(fits)}), a_.trace.facts_at(run.at.facts)},
                     Effort::Quick) &&
           rules_out(a_, {clash, threads_.facts(run.at, run.at, kAnyTwoRuns), Topic::Meeting}, Effort::Quick);
  }

  const Analysis& a_;
  Terms& t_;
  TwoThreads& threads_;
  Wide sign_;
  Wide size_;
  std::vector<const Touch*> atomics_;  // These two are all that may write one of its cells.
  std::vector<const Touch*> stores_;
};

}  // namespace

void state_tickets(const Analysis& a) {
  Terms& t = a.terms;
  TwoThreads threads(t, a.trace);  // With symbols that no guess can hold.
  // By array and sign.
  std::map<std::pair<ir::OpId, Wide>, std::vector<std::pair<const Touch*, Term>>> found;
  for (const Touch& drawn : a.trace.touches) {
    const ir::Op& op = a.function[drawn.at.op];
    const Term result = a.trace.values[drawn.at.op.index];
    if (op.kind != ir::OpKind::Atomic || !ir::is_integer(op.type) || !result ||
        !a.trace.values[op.operands.back().index] ||
        a.function[drawn.memory.storage].kind == ir::OpKind::Slot ||
        a.trace.written_unsafely.contains(drawn.memory.storage) || a.function.kind == ir::FunctionKind::Host)
      continue;
    const Interval added = t.range(a.trace.value(op.operands.back()));
    const Wide sign = added.high < 0 || added.low > ir::max_of(op.type) / 2 ? -1 : 1;
    Tickets tickets(a, threads, drawn, sign);
    const Term leaf = application_for(t, result, drawn.at.op);
    if (!leaf || op.info<ir::AccessInfo>().atomic != ir::AtomicKind::Add || !tickets.are_bounded()) continue;
    auto& alike = found[{drawn.memory.array, sign}];
    alike.emplace_back(&drawn, leaf);
    for (const auto& [other, other_leaf] : alike) {
      const Law law{{leaf, threads.second(other_leaf, kAnyTwoRuns)}, tickets.are_apart(drawn, *other)};
      t.state(law);
      if (other != &drawn) t.state({{law.patterns[1], law.patterns[0]}, law.claim});
    }
  }
}

}  // namespace safecuda::checker
