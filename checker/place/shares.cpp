// Guesses a numbering of the runs of an atomic addition, which bounds all that it adds.
#include "checker/logic/axioms/laws.h"
#include "checker/place/place.h"
#include "target/target.h"

namespace safecuda::checker {
namespace {

constexpr Wide kLongestWalk = Wide{1} << 41;  // No array has more elements.

// A number from 0 to under `count`.
struct Digit {
  Term value;
  Wide count = 1;
};

class ShareGuesser {
 public:
  ShareGuesser(const Analysis& analysis, const Touch& addition, Term amount)
      : a_(analysis),
        t_(analysis.terms),
        at_(addition.at),
        type_(analysis.function[addition.at.op].type),
        size_(ir::max_of(type_) - ir::min_of(type_) + 1),
        is_shared_(analysis.trace.declarations.contains(addition.memory.storage)),
        most_(largest(amount)) {}

  std::vector<Share> run(Term ticket) {
    if (most_ >= size_) return {};
    const std::vector<Term> loops = a_.trace.iterations(*at_.context);
    // Each thread, or else one of each warp or block, in each iteration.
    for (const Wide span : {1, kWarpSize, a_.function.plan.threads})
      offer(in_each(each_group(span), loops), most_);
    for (const Digit& index : indices()) offer_by_index(index, loops);
    if (ticket && !loops.empty())
      offer_by_ticket(ticket, in_each(each_group(1), std::span(loops).first(loops.size() - 1)));
    return shares_;
  }

 private:
  Wide largest(Term amount) const {
    const Wide high = std::max<Wide>(t_.range(amount).high, 1);
    for (const Wide bound : {kWarpSize, std::max(a_.function.plan.threads, kWarpSize), 1 << 12, 1 << 16}) {
      if (high < size_ / 4 || high <= bound) break;
      const Term is_more = t_.all({at_.condition, t_.lt(t_.constant(bound), amount)});
      if (rules_out(a_, {is_more, a_.trace.facts_at(at_.facts)}, Effort::Quick)) return bound;
    }
    return high;
  }

  // Its count is the type's size if it does not fit.
  Digit joined(Digit high, Digit low) {
    if (high.count >= size_ / low.count) return {high.value, size_};
    return {t_.add(t_.scale(high.value, low.count), low.value), high.count * low.count};
  }

  Digit in_each(Digit digit, std::span<const Term> symbols) {
    for (const Term symbol : symbols) digit = joined({symbol, t_.range(symbol).high + 1}, digit);
    return digit;
  }

  Digit each_group(Wide span) {
    const Term group = t_.div(a_.trace.thread, span);
    return in_each({group, t_.range(group).high + 1}, is_shared_ ? std::vector<Term>{} : a_.trace.block);
  }

  void offer(Digit digit, Wide unit) {
    if (digit.count < size_ / unit)
      shares_.push_back({t_.scale(digit.value, unit), digit.count * unit + most_});
  }

  // What the conditions keep under a size, as `i < n` does, and the counters of loops that walk through data.
  std::vector<Digit> indices() {
    std::vector<Digit> found;
    for (const Term test : t_.conjuncts(at_.condition)) {
      if (!t_.side_of(test)) continue;
      Polynomial moving = t_.polynomial(t_.scale(t_.side_of(test), -1));
      moving.constant = 0;
      std::erase_if(moving.parts,
                    [&](const auto& part) { return !t_.has(part.first, kThread | kBlock | kIteration); });
      const Term index = t_.sum(moving);
      const Wide high = t_.range(t_.add(t_.side_of(test), index)).high;
      if (t_.has(index, kBlock | kIteration) && !t_.has(index, kData | kExit) && high > 0)
        found.push_back({index, std::min(high, kLongestWalk) + 1});
    }
    for (const LoopId id : at_.context->loops) {
      const Term counter = a_.trace.loops[id].counter;
      if (counter && t_.has(counter, kData)) found.push_back({counter, std::min(size_ / 2, kLongestWalk)});
    }
    return found;
  }

  // The index is each thread's own, or else that of its warp or its block.
  void offer_by_index(const Digit& index, std::vector<Term> loops) {
    std::erase_if(loops, [&](Term iteration) { return contains(t_, index.value, iteration); });
    const Term thread = a_.trace.thread;
    const Term lane = t_.mod(thread, kWarpSize);
    const auto offer_from = [&](Term first, Wide unit) {
      offer(in_each({first, index.count + a_.function.plan.threads}, loops), unit);
    };
    const bool is_own = t_.has(index.value, kThread);
    if (most_ > 1 && most_ <= kWarpSize)
      offer_from(t_.sub(t_.add(index.value, is_own ? t_.constant(0) : thread), lane), 1);
    if (most_ > 1) offer_from(index.value, 1);
    offer_from(index.value, most_);
    if (!is_own) offer_from(t_.add(index.value, thread), most_);
  }

  // The loop goes on only with a ticket that is well under the largest, so each thread draws one other at
  // most.
  void offer_by_ticket(Term ticket, const Digit& drawer) {
    if (drawer.count >= size_ / 8 / most_) return;
    const Wide low = size_ - (4 * drawer.count + 4 * (Wide{kMostLawful} + 1)) * most_;
    if (low <= 0) return;
    const Term place = t_.add(ticket, -t_.range(ticket).low);
    const Term other = t_.add(t_.scale(drawer.value, most_), low);
    shares_.push_back(
        {t_.choice(t_.le(place, t_.constant(low - most_)), place, other), low + drawer.count * most_});
  }

  const Analysis& a_;
  Terms& t_;
  const Point& at_;
  ir::Type type_;
  Wide size_;
  bool is_shared_;
  Wide most_;  // That one run adds.
  std::vector<Share> shares_;
};

}  // namespace

std::vector<Share> guess_shares(const Analysis& analysis, const Touch& addition, Term amount, Term ticket) {
  return ShareGuesser(analysis, addition, amount).run(ticket);
}

}  // namespace safecuda::checker
