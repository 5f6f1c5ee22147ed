// Gives one unknown function to all the loops that compute the same thing.
#include <algorithm>
#include <utility>

#include "checker/logic/rewrite.h"
#include "checker/trace/loop_summary.h"

namespace safecuda::checker {

LeafId Recurrences::function_of(const std::vector<Term>& definition, std::vector<Term>& inputs, Leaf leaf) {
  constexpr Traits kRenamed = kIteration | kPlaceholder;
  std::map<LeafId, LeafId> renaming;
  for (const Term part : definition) {
    for (const Term use : applications(t_, part, kRenamed)) {
      const Role role = t_[t_[use].leaf()].role;
      if (role == Role::Iteration || role == Role::Placeholder) renaming.try_emplace(t_[use].leaf());
    }
  }
  size_t position = 0;
  for (auto& [own, common] : renaming) {
    const Leaf old = t_[own];
    const auto [name, is_new] = names_.try_emplace({position++, old.role, old.range.low, old.range.high});
    if (is_new) name->second = t_.declare({old.role, old.range});
    common = name->second;
  }
  Rewriter renamed(t_, kRenamed, [&](Term term, const std::vector<Term>& args) -> std::optional<Term> {
    const auto name = t_[term].kind == Kind::Apply ? renaming.find(t_[term].leaf()) : renaming.end();
    return name == renaming.end() ? std::nullopt : std::optional(t_.apply(name->second, args));
  });
  const auto all_renamed = [&](std::vector<Term> terms) {
    for (Term& term : terms) term = renamed(term);
    return terms;
  };
  std::ranges::sort(inputs, {}, [&](Term input) { return renamed(input); });
  const auto [function, is_new] =
      functions_.try_emplace({all_renamed(definition), all_renamed(inputs), leaf.range.low, leaf.range.high});
  if (is_new) function->second = t_.declare(std::move(leaf));
  return function->second;
}

}  // namespace safecuda::checker
