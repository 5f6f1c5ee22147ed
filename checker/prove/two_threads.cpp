#include "checker/prove/two_threads.h"

#include "target/target.h"

namespace safecuda::checker {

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

Term TwoThreads::swapped(Term term) {
  constexpr Traits kOwn = kThread | kBlock | kIteration;
  Rewriter swap(t_, kOwn);
  for (const Term leaf : applications(t_, term, kOwn)) {
    if (!t_[leaf].args.empty()) continue;
    const auto own = std::ranges::find(twins_, leaf, &decltype(twins_)::value_type::second);
    swap.replace(leaf, own != twins_.end() ? own->first : second(leaf, {.block = true, .iterations = true}));
  }
  return swap(term);
}

Term TwoThreads::same_block(Apart apart) {
  std::vector<Term> parts = trace_.block;
  for (Term& index : parts) index = same(index, apart);
  return t_.all(parts);
}

Term TwoThreads::same_warp(Apart apart) {
  const Term warp = t_.div(trace_.thread, kWarpSize);
  return t_.all({same_block(apart), same(warp, apart)});
}

Term TwoThreads::same_thread(Apart apart) { return t_.all({same_block(apart), same(trace_.thread, apart)}); }

Term TwoThreads::same_iterations(const Point& point, Apart apart) {
  std::vector<Term> parts = trace_.iterations(*point.context);
  for (Term& iteration : parts) iteration = same(iteration, apart);
  return t_.all(parts);
}

Term TwoThreads::holds(const SymbolicGroup& group, Term thread, Term block, Apart apart) {
  if (group.unit == ir::Unit::Grid) return t_.boolean(true);
  const bool of_threads = group.unit == ir::Unit::Thread;
  if (!of_threads && (!apart.block || t_.value_of(group.size) == Wide{1})) return same_block(apart);
  const Term place = t_.sub(of_threads ? thread : block, group.first);
  return t_.all(
      {of_threads ? same_block(apart) : t_.boolean(true), t_.not_negative(place), t_.lt(place, group.size)});
}

Term TwoThreads::first_holds_second(const SymbolicGroup& group, Apart apart) {
  return holds(group, second(trace_.thread, apart), second(trace_.block_id, apart), apart);
}

Term TwoThreads::second_holds_first(const SymbolicGroup& group, Apart apart) {
  if (group.unit == ir::Unit::Grid) return t_.boolean(true);
  return holds({group.unit, second(group.first, apart), second(group.size, apart)}, trace_.thread,
               trace_.block_id, apart);
}

std::vector<Term> TwoThreads::facts(const Point& first, const Point& second, Apart apart) {
  std::vector<Term> both = trace_.facts_at(first.facts);
  for (const Term fact : trace_.facts_at(second.facts)) both.push_back(this->second(fact, apart));
  return both;
}

}  // namespace safecuda::checker
