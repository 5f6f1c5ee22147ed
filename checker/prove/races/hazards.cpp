#include "checker/prove/races/hazards.h"

#include <ranges>
#include <set>

#include "checker/prove/races/agreement.h"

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

Hazards::Hazards(const Analysis& analysis, std::set<ir::OpId> cleared)
    : a_(analysis), t_(analysis.terms), cleared_(std::move(cleared)) {
  std::map<std::pair<size_t, Wide>, Term> names;
  std::map<std::vector<int32_t>, int> known;
  for (const Access& access : a_.trace.accesses) {
    Rewriter renamed(t_, kIteration);
    for (size_t depth = 0; const Term iteration : a_.trace.iterations(*access.at.context)) {
      const auto [name, is_new] = names.try_emplace({depth++, t_.range(iteration).high});
      if (is_new) name->second = t_.symbol({Role::Iteration, t_.range(iteration)});
      renamed.replace(iteration, name->second);
    }
    std::vector<Term> facts = own_facts(access);
    std::vector<int32_t> shape{access.array.index, renamed(access.at.condition).index,
                               renamed(t_.all(facts)).index};
    for (const Term coordinate : access.coordinates) shape.push_back(renamed(coordinate).index);
    shapes_.push_back(known.try_emplace(std::move(shape), static_cast<int>(known.size())).first->second);
    own_facts_.push_back(std::move(facts));
    by_storage_[access.storage][access.array].push_back(&access);
  }
}

// All but the facts about loops and data that play no part in the access.
std::vector<Term> Hazards::own_facts(const Access& access) {
  constexpr Traits kLocal = kIteration | kExit | kData;
  std::set<LeafId> used;
  for (const Term root : access.coordinates) {
    for (const Term leaf : applications(t_, root, kLocal)) used.insert(t_[leaf].leaf());
  }
  for (const Term leaf : applications(t_, access.at.condition, kLocal)) used.insert(t_[leaf].leaf());
  std::vector<Term> facts = a_.trace.facts_at(access.at.facts);
  std::erase_if(facts, [&](Term fact) {
    const auto is_used = [&](Term leaf) { return used.contains(t_[leaf].leaf()); };
    return t_.has(fact, kLocal) && std::ranges::none_of(applications(t_, fact, kLocal), is_used);
  });
  return facts;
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
  if ((a.clears && !is_cleared(a.storage)) || (b.clears && !is_cleared(b.storage))) return false;
  if (a.storage == b.storage) return a.array == b.array || a.slot || a.clears || b.clears;
  return a.offset && b.offset && storages_overlap(a.storage, b.storage);
}

// The shared memory has gone to another use between the accesses. Under --no-auto-sync, an array that is
// declared in a loop of its own function is one memory in all rounds, as it is in CUDA.
bool Hazards::is_reuse(const Hazard& hazard) const {
  const Access& first = *hazard.first;
  if (!first.offset) return false;
  if (first.storage != hazard.second->storage) return true;
  const Context& declared = *a_.trace.declarations.at(first.storage);
  if (!hazard.carried || hazard.depth >= declared.loops.size()) return false;
  return a_.options.auto_sync || first.slot || a_.function[first.storage].info<ir::StorageInfo>().internal ||
         a_.trace.loops[declared.loops[hazard.depth]].calls < declared.calls.size();
}

// Each body has its slot to itself, so within one life of a ring only accesses of one body can meet.
bool Hazards::is_handed_over(const Hazard& hazard) const {
  const Access& first = *hazard.first;
  if (!first.slot || hazard.second->clears || is_reuse(hazard)) return false;
  return first.array != hazard.second->array ||
         (hazard.carried && hazard.depth < a_.trace.declarations.at(first.slot)->loops.size());
}

Term Hazards::address(const Access& access) {
  Polynomial address{a_.function[access.storage].info<ir::StorageInfo>().offset, {{access.offset, 1}}};
  for (const ScopeId id : scopes_around(a_.trace, access.storage)) {
    const Scope& scope = a_.trace.scopes[id];
    address.parts.emplace_back(scope.id, a_.function[scope.invoke].info<ir::InvokeInfo>().shared_stride);
  }
  return t_.sum(address);
}

// Two different threads make the accesses, in any iterations, and touch the same memory.
Term Hazards::meeting(const Access& first, const Access& second, Apart apart) {
  const auto theirs = [&](Term term) { return a_.threads.second(term, apart); };
  std::vector<Term> parts;
  if (first.array == second.array || (first.storage == second.storage && (first.clears || second.clears))) {
    for (size_t i = 0; i < first.coordinates.size() && !second.clears; i++) {
      parts.push_back(t_.eq(first.coordinates[i], theirs(second.coordinates[i])));
      if (t_.is(parts.back(), false)) return parts.back();
    }
    if (first.offset) {
      const SymbolicGroup& owner = a_.trace.scopes[a_.trace.declarations.at(first.storage)->scope].group;
      parts.push_back(a_.threads.first_holds_second(owner, apart));
    }
  } else {
    const auto size = [&](const Access& access) -> int64_t {
      const auto& storage = a_.function[access.storage].info<ir::StorageInfo>();
      if (access.clears) return storage.room();
      return access.slot ? storage.bytes
                         : ir::size_of(a_.function[access.array].info<ir::ArrayInfo>().element);
    };
    parts.push_back(
        t_.inside(t_.sub(address(first), theirs(address(second))), {1 - size(first), size(second) - 1}));
  }
  Term are_rivals = t_.negation(a_.threads.same_thread(apart));
  // The threads that make one run of an operation together each have their own lanes.
  if (&first == &second && first.holder) {
    const Term one_run = t_.all(
        {a_.threads.first_holds_second(*first.holder, apart), a_.threads.same_iterations(first.at, apart)});
    std::vector<Term> rivalries{t_.all({are_rivals, t_.negation(one_run)})};
    for (const Term place : first.lane)
      rivalries.push_back(t_.all({one_run, t_.negation(a_.threads.same(place, apart))}));
    are_rivals = t_.any(rivalries);
  }
  return t_.all({t_.all(parts), first.at.condition, theirs(second.at.condition), are_rivals});
}

// For these the solver alone is slow at best.
bool Hazards::are_boxes_by_work(const Access& a, const Access& b) const {
  const auto is_by_work = [&](const Access& access) {
    return access.holder &&
           std::ranges::any_of(access.coordinates, [&](Term term) { return divides_work(t_, term); });
  };
  return a.array == b.array && is_by_work(a) && is_by_work(b);
}

// A filter, so a quick answer will do.
bool Hazards::may_meet(const Access& a, const Access& b, Blocks blocks) {
  const bool one_block = a.offset || a_.trace.block.empty();
  if (one_block && blocks == Blocks::Different) return false;
  // Most pairs in global memory never meet, which one question settles for both kinds of hazard.
  if (!one_block && blocks != Blocks::Any && !may_meet(a, b, Blocks::Any)) return false;

  const size_t first = &a - a_.trace.accesses.data();
  const size_t second = &b - a_.trace.accesses.data();
  // Whether a box meets itself depends on its group and its loops too, which a shape leaves out.
  const bool is_own_case = a.holder && &a == &b;
  const auto [low, high] = std::minmax(shapes_[first], shapes_[second]);
  const auto [known, is_new] = meetings_.try_emplace(
      {is_own_case ? static_cast<int>(first) : low, is_own_case ? -1 : high, blocks}, true);
  if (!is_new) return known->second;
  const Apart apart{.block = blocks != Blocks::Same, .iterations = true};
  Term goal = meeting(a, b, apart);
  if (t_.is(goal, false)) return known->second = false;
  if (blocks == Blocks::Different) goal = t_.all({goal, t_.negation(a_.threads.same_block(apart))});
  std::vector<Term> facts = own_facts_[first];
  for (const Term fact : own_facts_[second]) facts.push_back(a_.threads.second(fact, apart));
  const Question meet{goal, facts, Topic::Meeting, apart};
  return known->second = !(are_boxes_by_work(a, b) ? is_ruled_out_by_agreement(a_, a, b, meet)
                                                   : rules_out(a_, meet, Effort::Quick));
}

// All that may conflict with an access to its array, in program order. A struct has an array for each member.
const std::vector<const Access*>& Hazards::rivals_of(const Access& access) {
  const auto [known, is_new] = rivals_.try_emplace(access.array);
  std::vector<const Access*>& rivals = known->second;
  if (!is_new) return rivals;
  for (const auto& [storage, by_array] : by_storage_) {
    const bool is_own = storage == access.storage;
    const bool is_shared = access.offset && a_.trace.declarations.contains(storage);
    if (!is_own && !(is_shared && storages_overlap(storage, access.storage))) continue;
    for (const auto& [array, accesses] : by_array) {
      if (!is_own || array == access.array || access.slot || access.clears || accesses.front()->clears)
        std::ranges::copy(accesses, std::back_inserter(rivals));
    }
  }
  std::ranges::sort(rivals);
  return rivals;
}

std::vector<Hazard> Hazards::ending_at(const Access& second, const Barriers& barriers,
                                       const HazardFilter& wanted) {
  // Whatever came before that barrier, in this iteration or an earlier one of its loops, is ordered.
  int after = -1;
  size_t from_depth = 0;
  const auto next = std::ranges::lower_bound(barriers, second.at.position, {}, &Barrier::position);
  for (const Barrier& barrier : std::ranges::subrange(barriers.begin(), next) | std::views::reverse) {
    if (!always_precedes(a_, barrier, second.at)) continue;
    after = barrier.place->at.position;
    from_depth = barrier.place->at.context->loops.size();
    break;
  }

  std::vector<Hazard> hazards;
  const auto consider = [&](const Hazard& hazard) {
    const Access& first = *hazard.first;
    if (may_conflict(first, second) && !is_handed_over(hazard) &&
        (!first.atomic || !second.atomic || is_reuse(hazard)) && (!wanted || wanted(hazard)) &&
        may_meet(first, second, Blocks::Same)) {
      hazards.push_back(hazard);
    }
  };
  const std::vector<const Access*>& rivals = rivals_of(second);
  const auto own = std::ranges::lower_bound(rivals, &second);
  for (const Access* first : std::ranges::subrange(rivals.begin(), own + 1) | std::views::reverse) {
    if (first->at.position <= after) break;
    consider({first, &second, common_depth(first->at, second.at)});
  }
  for (size_t depth = second.at.context->loops.size(); depth-- > from_depth;) {
    const auto in_loop = [&](const Access* access) { return common_depth(access->at, second.at) > depth; };
    const auto end = std::find_if_not(own, rivals.end(), in_loop);
    for (const Access* first : std::ranges::subrange(rivals.begin(), end) | std::views::reverse) {
      if (!in_loop(first)) break;
      consider({first, &second, depth, true});
    }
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
          !may_meet(*first, second, Blocks::Different))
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

Question Hazards::race(const Hazard& hazard, const Barriers& barriers) {
  const Term ordered = ordering(a_, hazard, barriers);
  if (t_.is(ordered, true)) return {t_.boolean(false)};
  const Apart apart = hazard.apart();
  std::vector<Term> parts{meeting(*hazard.first, *hazard.second, apart), t_.negation(ordered),
                          t_.negation(ordering_by_latches(hazard, barriers))};
  if (hazard.across_blocks) parts.push_back(t_.negation(a_.threads.same_block(apart)));
  for (size_t i = 0; i < hazard.depth + (hazard.carried ? 1 : 0); i++) {
    const Term mine = a_.trace.loops[hazard.first->at.context->loops[i]].iteration;
    const Term theirs = a_.threads.second(mine, apart);
    parts.push_back(i < hazard.depth ? t_.eq(mine, theirs) : t_.lt(mine, theirs));
  }
  return {t_.all(parts), a_.threads.facts(hazard.first->at, hazard.second->at, apart), Topic::Meeting, apart};
}

bool Hazards::is_ordered(const Hazard& hazard, const Barriers& barriers) {
  const Question question = race(hazard, barriers);
  if (t_.is(question.fault, false)) return true;
  const auto by_agreement = [&] {
    return is_ruled_out_by_agreement(a_, *hazard.first, *hazard.second, question);
  };
  if (are_boxes_by_work(*hazard.first, *hazard.second) && by_agreement()) return true;
  const Verdict verdict = a_.prover.decide(question.fault, question.facts, Effort::Full, question.topic);
  return verdict == Verdict::Impossible ||
         (verdict == Verdict::Unknown && hazard.first->array == hazard.second->array && by_agreement());
}

}  // namespace safecuda::checker
