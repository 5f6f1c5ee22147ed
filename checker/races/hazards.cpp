#include "checker/races/hazards.h"

#include <ranges>

namespace safecuda::checker {
namespace {

std::vector<ScopeId> scopes_around(const Trace& trace, ir::OpId storage) {
  std::vector<ScopeId> chain;
  for (ScopeId scope = trace.declarations.at(storage)->scope; trace.scopes[scope].invoke;
       scope = trace.scopes[scope].parent) {
    chain.push_back(scope);
  }
  return chain;
}

// Whether every thread of the block has met at the barrier, in this iteration, before one gets to the point.
bool always_precedes(const Analysis& a, const Barrier& barrier, const Point& point) {
  const Collective& place = *barrier.place;
  const bool whole_block = a.terms.is(a.threads.first_holds_second(place.group, {}), true);
  return whole_block && !barrier.within_warps && place.at.position < point.position &&
         common_depth(place.at, point) == place.at.context->loops.size() &&
         a.terms.is(a.terms.without(place.at.condition, point.condition), true);
}

}  // namespace

size_t common_depth(const Point& a, const Point& b) {
  const std::vector<LoopId>& loops = a.context->loops;
  return std::ranges::mismatch(loops, b.context->loops).in1 - loops.begin();
}

Hazards::Hazards(const Analysis& analysis) : a_(analysis), t_(analysis.terms) {
  std::map<std::vector<int32_t>, int> known;
  for (const Access& access : a_.trace.accesses) {
    std::vector<int32_t> shape{access.array.index, access.at.condition.index, access.at.facts.index};
    for (const Term coordinate : access.coordinates) shape.push_back(coordinate.index);
    shapes_.push_back(known.try_emplace(std::move(shape), static_cast<int>(known.size())).first->second);
  }
}

// Each storage lies within its group's share, so only the groups that hold just one of them spread it out.
bool Hazards::storages_overlap(ir::OpId a, ir::OpId b) const {
  const auto extent = [&](ir::OpId storage, ir::OpId other) {
    const auto& info = a_.function[storage].info<ir::StorageInfo>();
    const std::vector<ScopeId> others = scopes_around(a_.trace, other);
    int64_t end = info.offset + info.bytes;
    for (const ScopeId scope : scopes_around(a_.trace, storage)) {
      const auto& invoke = a_.function[a_.trace.scopes[scope].invoke].info<ir::InvokeInfo>();
      if (std::ranges::count(others, scope) == 0) end += (invoke.repetitions - 1) * invoke.shared_stride;
    }
    return std::pair{info.offset, end};
  };
  const auto [begin_a, end_a] = extent(a, b);
  const auto [begin_b, end_b] = extent(b, a);
  return begin_a < end_b && begin_b < end_a;
}

bool Hazards::may_conflict(const Access& a, const Access& b) const {
  if (!a.writes && !b.writes) return false;
  if (a.storage == b.storage) return a.array == b.array;
  return a.offset && b.offset && storages_overlap(a.storage, b.storage);
}

// The shared memory has gone to another use between the accesses.
bool Hazards::is_reuse(const Hazard& hazard) const {
  const ir::OpId storage = hazard.first->storage;
  if (!hazard.first->offset) return false;
  return storage != hazard.second->storage ||
         (hazard.carried && hazard.depth < a_.trace.declarations.at(storage)->loops.size());
}

bool Hazards::is_hidden(const Hazard& hazard) const {
  return is_reuse(hazard) ||
         (hazard.first->offset && a_.function[hazard.first->storage].info<ir::StorageInfo>().internal);
}

Term Hazards::address(const Access& access) {
  Polynomial address{a_.function[access.storage].info<ir::StorageInfo>().offset, {{access.offset, 1}}};
  for (const ScopeId id : scopes_around(a_.trace, access.storage)) {
    const Scope& scope = a_.trace.scopes[id];
    address.parts.emplace_back(scope.id, a_.function[scope.invoke].info<ir::InvokeInfo>().shared_stride);
  }
  return t_.sum(std::move(address));
}

// Two different threads make the accesses, in any iterations, and touch the same memory.
Term Hazards::meeting(const Access& first, const Access& second, Apart apart) {
  const auto theirs = [&](Term term) { return a_.threads.second(term, apart); };
  std::vector<Term> parts;
  if (first.array == second.array) {
    for (size_t i = 0; i < first.coordinates.size(); i++) {
      parts.push_back(t_.eq(first.coordinates[i], theirs(second.coordinates[i])));
      if (t_.is(parts.back(), false)) return parts.back();
    }
    if (first.offset) {
      const Group& owner = a_.trace.scopes[a_.trace.declarations.at(first.storage)->scope].group;
      parts.push_back(a_.threads.first_holds_second(owner, apart));
    }
  } else {
    const auto size = [&](const Access& access) {
      return ir::size_of(a_.function[access.array].info<ir::ArrayInfo>().element);
    };
    parts.push_back(
        t_.inside(t_.sub(address(first), theirs(address(second))), {1 - size(first), size(second) - 1}));
  }
  const Term all = t_.all({t_.all(std::move(parts)), first.at.condition, theirs(second.at.condition),
                           t_.negation(a_.threads.same_thread(apart))});
  return t_.all({all, a_.threads.take_axioms(all)});
}

bool Hazards::possible(Term meeting, const Access& first, const Access& second, Apart apart, Effort effort) {
  return !t_.is(meeting, false) && a_.prover.decide(meeting, a_.threads.facts(first.at, second.at, apart),
                                                    effort) != Verdict::Impossible;
}

// Most pairs in global memory never meet, which one question settles for both kinds of hazard.
bool Hazards::may_meet_at_all(const Access& a, const Access& b) {
  const Access* const accesses = a_.trace.accesses.data();
  const auto [low, high] = std::minmax(shapes_[&a - accesses], shapes_[&b - accesses]);
  const auto [known, is_new] = meetings_.try_emplace({low, high, 2});
  const Apart apart{.block = !a.offset, .iterations = true};
  if (is_new) known->second = possible(meeting(a, b, apart), a, b, apart, Effort::Quick);
  return known->second;
}

bool Hazards::may_meet(const Access& a, const Access& b, bool across_blocks) {
  if (!may_meet_at_all(a, b)) return false;
  if (a.offset || a_.trace.block.empty()) return !across_blocks;
  const Access* const accesses = a_.trace.accesses.data();
  const auto [low, high] = std::minmax(shapes_[&a - accesses], shapes_[&b - accesses]);
  const auto [known, is_new] = meetings_.try_emplace({low, high, across_blocks ? 1 : 0});
  const Apart apart{.block = across_blocks, .iterations = true};
  const Term blocks = across_blocks ? t_.negation(a_.threads.same_block(apart)) : t_.boolean(true);
  if (is_new) known->second = possible(t_.all({meeting(a, b, apart), blocks}), a, b, apart, Effort::Quick);
  return known->second;
}

std::vector<Hazard> Hazards::ending_at(const Access& second, const Barriers& barriers) {
  // Whatever came before that barrier, in this iteration or an earlier one of its loops, is ordered.
  int after = -1;
  size_t from_depth = 0;
  const auto next = std::ranges::lower_bound(
      barriers, second.at.position, {}, [](const Barrier& barrier) { return barrier.place->at.position; });
  for (const Barrier& barrier : std::ranges::subrange(barriers.begin(), next) | std::views::reverse) {
    if (!always_precedes(a_, barrier, second.at)) continue;
    after = barrier.place->at.position;
    from_depth = barrier.place->at.context->loops.size();
    break;
  }

  std::vector<Hazard> hazards;
  const auto consider = [&](const Hazard& hazard) {
    const Access& first = *hazard.first;
    if (may_conflict(first, second) && (!first.atomic || !second.atomic || is_reuse(hazard)) &&
        may_meet(first, second, false)) {
      hazards.push_back(hazard);
    }
  };
  const std::span<const Access> accesses = a_.trace.accesses;
  const size_t index = &second - accesses.data();
  for (size_t i = index + 1; i-- > 0 && accesses[i].at.position > after;) {
    consider({&accesses[i], &second, common_depth(accesses[i].at, second.at)});
  }
  for (size_t depth = second.at.context->loops.size(); depth-- > from_depth;) {
    const auto in_loop = [&](size_t i) { return common_depth(accesses[i].at, second.at) > depth; };
    size_t end = index;
    while (end < accesses.size() && in_loop(end)) end++;
    for (size_t i = end; i-- > 0 && in_loop(i);) consider({&accesses[i], &second, depth, true});
  }
  return hazards;
}

std::vector<Hazard> Hazards::across_blocks() {
  std::vector<Hazard> hazards;
  if (a_.trace.block.empty()) return hazards;
  std::map<ir::OpId, std::vector<const Access*>> by_array;
  for (const Access& second : a_.trace.accesses) {
    if (second.offset) continue;
    std::vector<const Access*>& earlier = by_array[second.array];
    earlier.push_back(&second);
    for (const Access* first : earlier) {
      if (!may_conflict(*first, second) || (first->atomic && second.atomic) ||
          !may_meet(*first, second, true))
        continue;
      const size_t shared = common_depth(first->at, second.at);
      hazards.push_back({first, &second, shared, false, true});
      for (size_t depth = 0; depth < shared; depth++) {
        hazards.push_back({first, &second, depth, true, true});
        if (first != &second) hazards.push_back({&second, first, depth, true, true});
      }
    }
  }
  return hazards;
}

Term Hazards::fault(const Hazard& hazard, const Barriers& barriers) {
  const Term ordered = ordering(a_, hazard, barriers);
  if (t_.is(ordered, true)) return t_.boolean(false);
  const Apart apart = hazard.apart();
  std::vector<Term> parts{meeting(*hazard.first, *hazard.second, apart), t_.negation(ordered)};
  if (hazard.across_blocks) parts.push_back(t_.negation(a_.threads.same_block(apart)));
  for (size_t i = 0; i < hazard.depth + (hazard.carried ? 1 : 0); i++) {
    const Term mine = a_.trace.loops[hazard.first->at.context->loops[i]].iteration;
    const Term theirs = a_.threads.second(mine, apart);
    parts.push_back(i < hazard.depth ? t_.eq(mine, theirs) : t_.lt(mine, theirs));
  }
  return t_.all(std::move(parts));
}

std::vector<Term> Hazards::facts(const Hazard& hazard) {
  return a_.threads.facts(hazard.first->at, hazard.second->at, hazard.apart());
}

bool Hazards::is_ordered(const Hazard& hazard, const Barriers& barriers) {
  return !possible(fault(hazard, barriers), *hazard.first, *hazard.second, hazard.apart(), Effort::Full);
}

}  // namespace safecuda::checker
