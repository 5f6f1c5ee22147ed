// The words of a race: who touches what, and what would order them.
#include <fmt/format.h>

#include "checker/explain/giving_up.h"
#include "checker/explain/tickets.h"
#include "checker/explain/words.h"

namespace safecuda::checker {
namespace {

const char* verb_of(const Access& access) {
  if (access.clears) return "cleared";
  if (access.atomic) return access.writes ? "updated atomically" : "read atomically";
  return access.writes ? "written" : "read";
}

// The scope whose separate groups hold the two threads, if there is one around both accesses.
const Scope* dividing_scope(const Analysis& a, const Hazard& hazard, Witness& witness) {
  const Scope* found = nullptr;
  for (ScopeId mine = hazard.first->at.context->scope; mine; mine = a.trace.scopes[mine].parent) {
    for (ScopeId theirs = hazard.second->at.context->scope; theirs; theirs = a.trace.scopes[theirs].parent) {
      const Scope& scope = a.trace.scopes[mine];
      if (mine == theirs && !witness.holds(a.threads.first_holds_second(scope.group, hazard.apart())))
        found = &scope;
    }
  }
  return found;
}

// The team of the widest scope that holds the access and not the other, or 0.
int team_around(const Analysis& a, const Access& access, const Access& other) {
  ScopeId scope = access.at.context->scope;
  if (a.trace.is_inside(other.at.context->scope, scope)) return 0;
  while (!a.trace.is_inside(other.at.context->scope, a.trace.scopes[scope].parent))
    scope = a.trace.scopes[scope].parent;
  return a.function[a.trace.scopes[scope].invoke].info<ir::InvokeInfo>().team;
}

// Whether it holds an element of an array that is `ascending` or `distinct`.
bool is_kept_apart(const Terms& terms, Term index) {
  const std::vector<Term> loads = applications(terms, index, kData);
  return std::ranges::any_of(terms.fact_rules(), [&](const FactRule& rule) {
    return rule.kind != ir::FactKind::Within &&
           std::ranges::any_of(loads, [&](Term load) { return terms[load].leaf() == rule.leaf; });
  });
}

// Of one run of one scatter. Which threads hold them is of no account.
bool are_two_lanes(const Analysis& a, const Hazard& hazard, Witness& witness) {
  return hazard.first == hazard.second && !hazard.first->lane.empty() && !hazard.carried &&
         !hazard.across_blocks &&
         witness.holds(a.threads.first_holds_second(*hazard.first->holder, hazard.apart()));
}

// The words for the two sides of the race.
std::array<std::string, 2> rivals_in(const Analysis& a, const Hazard& hazard, Witness& witness) {
  if (!are_two_lanes(a, hazard, witness)) {
    const bool is_later = hazard.carried && !hazard.across_blocks;
    return {witness.first_thread(), witness.second_thread() + (is_later ? ", in a later iteration" : "")};
  }
  std::array<std::string, 2> lanes = {"lane ", "lane "};
  for (const Term place : hazard.first->lane) {
    lanes[0] += fmt::format("[{}]", witness.value(place));
    lanes[1] += fmt::format("[{}]", witness.value(a.threads.second(place, hazard.apart())));
  }
  return lanes;
}

std::string fix_for(const Analysis& a, const Hazard& hazard, Witness& witness) {
  const Access& first = *hazard.first;
  const Access& second = *hazard.second;
  const bool both_write = first.writes && second.writes;
  if (std::string fix = fix_for_latches(a, hazard, witness); !fix.empty()) return fix;
  const int team = hazard.across_blocks ? 0 : team_around(a, first, second);
  if (team != 0 && team == team_around(a, second, first)) {
    return "no barrier stands between the groups of a team: pass the data in a slot, or do this before or "
           "after the team";
  }
  const bool on_data =
      std::ranges::any_of(second.coordinates, [&](Term term) { return a.terms.has(term, kData); });
  if (on_data &&
      std::ranges::any_of(second.coordinates, [&](Term term) { return is_kept_apart(a.terms, term); }))
    return "the facts do not keep these two apart. They say nothing of a tile's fill (give `load` one of "
           "-1), negative padding, the 0 of a failed load, or what is computed from an element";
  if (on_data)
    return "only a fact keeps indices from data apart, and only as they are read from a `const` parameter. "
           "Where two may really meet, use an atomic, such as `atomic_add` or `atomic_store`";
  if (are_two_lanes(a, hazard, witness))
    return "the lanes of a scatter are not ordered: give each its own element, send those that should not "
           "write to -1, or use `atomic_store`";
  const auto is_fixed = [&](Term term) { return !a.terms.has(term, kThread | kBlock | kIteration); };
  const bool one_element =
      std::ranges::all_of(first.coordinates, is_fixed) && std::ranges::all_of(second.coordinates, is_fixed);
  if (hazard.across_blocks && one_element) {
    return "no barrier spans blocks: combine their results with an atomic, such as `atomic_add`, or let one "
           "block do this in a kernel of its own";
  }
  if (hazard.across_blocks) {
    return both_write ? "no barrier spans blocks: give each block its own elements"
                      : "no barrier spans blocks: write the result to a second array";
  }
  if (const Scope* scope = hazard.carried ? nullptr : dividing_scope(a, hazard, witness)) {
    return fmt::format("the groups of {} run side by side, so each needs its own elements",
                       a.function[scope->invoke].info<ir::InvokeInfo>().what);
  }
  const auto is_between = [&](const Collective& gap) {
    return gap.at.position > first.at.position && gap.at.position < second.at.position;
  };
  if (hazard.carried || std::ranges::any_of(a.trace.gaps, is_between)) {
    if (witness.holds(a.threads.same_warp(hazard.apart())) && a.function.plan.threads > kWarpSize) {
      return "a warp does not move in lock step, and its block cannot meet here: bring the threads together "
             "between the accesses, or do this part in `invoke(warp)`, where a warp's barrier can stand";
    }
    return "control varies everywhere between them, so no barrier can stand there: bring the threads "
           "together in between";
  }
  return both_write
             ? "threads within one statement are not ordered: let one thread write, or use an atomic"
             : "threads within one statement are not ordered: read into a variable in an earlier statement";
}

}  // namespace

Diagnostic describe(const Analysis& analysis, Failure& failure, const claim::Ordered& claim) {
  const auto& [hazard, gap] = claim;
  Witness witness(analysis, failure.question, failure.model);
  // It is shown at a write.
  const bool at_second = hazard.second->writes;
  const Access& shown = at_second ? *hazard.second : *hazard.first;
  const Access& other = at_second ? *hazard.first : *hazard.second;
  const ir::Function& function = analysis.function;
  const std::string& array = shown.clears ? function[shown.storage].info<ir::StorageInfo>().name
                                          : function[shown.array].info<ir::ArrayInfo>().name;
  const char* who = hazard.across_blocks ? "blocks" : "threads";
  Diagnostic diagnostic{.code = Code::Race, .span = function[shown.at.op].span, .label = verb_of(shown)};
  Note note{function[other.at.op].span, verb_of(other)};
  std::vector<int64_t> coordinates;

  if (witness) {
    std::string element = array;
    for (const Term coordinate : shown.coordinates) {
      const Wide value =
          witness.value(at_second ? analysis.threads.second(coordinate, hazard.apart()) : coordinate);
      element += fmt::format("[{}]", value);
      coordinates.push_back(static_cast<int64_t>(value));
    }
    diagnostic.message =
        fmt::format("two {} may touch {}, and {}", are_two_lanes(analysis, hazard, witness) ? "lanes" : who,
                    element, other.writes ? "both write it" : "one writes it");
    const auto [earlier, later] = rivals_in(analysis, hazard, witness);
    diagnostic.label += " by " + (at_second ? later : earlier);
    note.message += " by " + (at_second ? earlier : later);
    diagnostic.remarks.push_back(gap ? "--no-auto-sync inserts no barrier: write `sync();` where it is marked"
                                     : fix_for(analysis, hazard, witness));
  } else {
    diagnostic.code = gap ? Code::Race : failure.is_past_limit ? Code::Limit : Code::Unproved;
    diagnostic.message =
        fmt::format("the checker cannot rule out that two {} touch one element of `{}`", who, array);
    explain_giving_up(analysis, failure, {"their indices can be equal", shown.coordinates, &shown},
                      diagnostic);
  }
  diagnostic.notes.push_back(note);
  if (!gap) note_unproved_ticket(analysis, shown, diagnostic);
  const auto* access_info = std::get_if<ir::AccessInfo>(&function[shown.at.op].attribute);
  if (access_info && access_info->view.file)
    diagnostic.notes.push_back({access_info->view, "through this view"});
  if (gap) diagnostic.notes.push_back({function[gap->at.op].span, "a barrier is needed before this"});
  if (gap && function[gap->at.op].span.file) {
    const Span place = function[gap->at.op].span;
    const std::string call = gap->group.unit == ir::Unit::Thread ? "sync();" : "__syncthreads();";
    diagnostic.repair =
        Repair{fmt::format("add `{}`", call), {{{place.file, place.begin, place.begin}, call + " "}}};
  }
  if (witness) {
    witness.illustrate(diagnostic);
    // Whether a run shows it depends on which group arrives last.
    if (!analysis.trace.arrivals.empty()) diagnostic.example->complete = false;
    for (size_t i = 0; i < 2; i++) {
      const Access& access = i == 0 ? *hazard.first : *hazard.second;
      Example::Touch& touch = diagnostic.example->touches.at(i);
      touch = {function[access.at.op].span, touch.block, touch.thread, access.writes, array, coordinates};
    }
  }
  return diagnostic;
}

}  // namespace safecuda::checker
