#include "checker/prove/pipelines/deadlock.h"

#include <algorithm>
#include <set>

namespace safecuda::checker {

Deadlock::Deadlock(const Analysis& analysis, const Network& network, Counts& counts)
    : a_(analysis), t_(analysis.terms), network_(network), counts_(counts) {
  const auto symbol = [&](Wide least) { return t_.symbol({Role::Placeholder, {least, kUnbounded}}); };
  for (const Endpoint& end : network.ends)
    progress_[&end] = {end, counts.uses_of(end), symbol(0), symbol(-1)};
}

Term Deadlock::formula(const std::set<ir::OpId>& lagging) {
  lagging_ = lagging;
  Endpoints ends;
  for (const Endpoint& end : network_.ends) ends.push_back(&end);
  const ScopeId root = a_.trace.rings.at(network_.rings[0]).at.context->scope;
  return t_.all({counts_.is_declared(), stuck_in(root, network_.whole, ends)});
}

Term Deadlock::example() {
  names_uses_ = true;
  std::vector<Term> parts{formula({})};
  names_uses_ = false;
  for (const Endpoint& producer : network_.ends) {
    for (const Endpoint& consumer : network_.ends) {
      if (!producer.produces || !producer.faces(consumer)) continue;
      parts.push_back(t_.inside(t_.sub(progress_of(producer).handed, progress_of(consumer).handed),
                                {0, a_.function[producer.ring].info<ir::PipelineInfo>().depth}));
    }
  }
  return t_.all(parts);
}

bool Deadlock::has_use_in(const Endpoint& end, ScopeId scope) const {
  return std::ranges::any_of(counts_.uses_of(end), [&](const SlotUse* use) {
    return a_.trace.is_inside(use->at.context->scope, scope);
  });
}

// `ends` are those whose counts depend on where in the scope the group is.
Term Deadlock::stuck_in(ScopeId scope, ThreadRange group, const Endpoints& ends) {
  std::vector<Term> places;
  std::set<ScopeId> children;
  for (const Endpoint* end : ends) {
    for (const SlotUse* use : counts_.uses_of(*end)) {
      ScopeId child = use->at.context->scope;
      if (child == scope) places.push_back(stuck_in_use(*use, *end, ends));
      while (child && a_.trace.scopes[child].parent != scope) child = a_.trace.scopes[child].parent;
      if (child) children.insert(child);
    }
  }
  const auto team_of = [&](ScopeId id) {
    return a_.function[a_.trace.scopes[id].invoke].info<ir::InvokeInfo>().team;
  };
  for (auto next = children.begin(); next != children.end();) {
    std::vector<ScopeId> team{*next++};
    while (next != children.end() && team_of(*next) != 0 && team_of(*next) == team_of(team[0]))
      team.push_back(*next++);
    places.push_back(stuck_in_team(team, group, ends));
  }
  return t_.any(std::move(places));
}

Term Deadlock::stuck_in_use(const SlotUse& use, const Endpoint& end, const Endpoints& ends) {
  const Term finished = counts_.before(end, use.at);
  const int depth = a_.function[end.ring].info<ir::PipelineInfo>().depth;
  std::vector<Term> causes;
  for (const Endpoint& other : network_.ends) {
    if (other.faces(end))
      causes.push_back(t_.le(t_.add(progress_of(other).handed, end.produces ? depth : 0), finished));
  }
  return t_.all(
      {counts_.reaches(end.group, use.at), state_at(use.at, ends, &end), t_.any(std::move(causes))});
}

Term Deadlock::stuck_in_team(std::span<const ScopeId> team, ThreadRange parent, const Endpoints& ends) {
  Endpoints outside = ends;
  std::vector<Term> parts;
  std::vector<Term> stuck;
  for (const ScopeId id : team) {
    const Scope& scope = a_.trace.scopes[id];
    for (const ThreadRange group : groups_of(a_.function[scope.invoke].info<ir::InvokeInfo>(), parent)) {
      Endpoints inside = ends;
      std::erase_if(inside,
                    [&](const Endpoint* end) { return !group.holds(end->group) || !has_use_in(*end, id); });
      if (inside.empty()) continue;
      std::erase_if(outside, [&](const Endpoint* end) { return std::ranges::count(inside, end) > 0; });
      stuck.push_back(with_own_loops(stuck_in(id, group, inside), scope));
      parts.push_back(
          t_.any({stuck.back(), t_.all({counts_.reaches(group, scope.end), state_at(scope.end, inside)})}));
    }
  }
  const Point& start = a_.trace.scopes[team[0]].start;
  return t_.all(
      {counts_.reaches(parent, start), state_at(start, outside), t_.all(parts), t_.any(std::move(stuck))});
}

Term Deadlock::state_at(const Point& point, const Endpoints& ends, const Endpoint* waiting) {
  std::vector<Term> parts;
  for (const Endpoint* end : ends) {
    const Progress& progress = progress_of(*end);
    if (names_uses_)
      parts.push_back(t_.eq(progress.waits_in, t_.constant(end == waiting ? point.position : -1)));
    const auto ring = a_.trace.rings.find(end->ring);
    if (ring == a_.trace.rings.end() || point.position < ring->second.at.position ||
        point.position > ring->second.end.position)
      continue;
    const bool keeps_one = !end->produces && lagging_.contains(end->ring) &&
                           std::ranges::any_of(counts_.uses_of(*end), [&](const SlotUse* use) {
                             return a_.trace.is_inside(point.context->scope, use->at.context->scope);
                           });
    const Term finished = counts_.before(*end, point);
    parts.push_back(
        t_.eq(progress.handed, keeps_one ? t_.max(t_.add(finished, -1), t_.constant(0)) : finished));
  }
  return t_.all(parts);
}

// The groups of one `invoke` go through its loops each at its own pace.
Term Deadlock::with_own_loops(Term state, const Scope& scope) {
  Rewriter renamed(t_, kIteration, [&](Term term, const std::vector<Term>& args) -> std::optional<Term> {
    if (t_[term].kind != Kind::Apply || !args.empty()) return std::nullopt;
    return t_.symbol(t_[t_[term].leaf()]);
  });
  for (const Term outer : a_.trace.iterations(*scope.start.context)) renamed.replace(outer, outer);
  return renamed(state);
}

}  // namespace safecuda::checker
