#include "checker/logic/model.h"

#include "checker/logic/rewrite.h"

namespace safecuda::checker {

Term Model::folded(Term term) {
  std::vector<Term> order;
  visit_subterms(*terms_, term, [&](Term part) {
    if (folded_.contains(part)) return false;
    order.push_back(part);
    return true;
  });
  std::ranges::sort(order);
  for (const Term part : order) {
    const Node& node = (*terms_)[part];
    std::vector<Term> args = node.args;
    for (Term& arg : args) arg = folded_.at(arg);
    if (node.kind != Kind::Apply) {
      folded_[part] = terms_->rebuild(part, args);
      continue;
    }
    const auto hint = hints_.find(part);
    const Wide wanted = std::clamp(hint == hints_.end() ? 0 : hint->second, node.range.low, node.range.high);
    folded_[part] = terms_->constant(functions_.try_emplace({node.leaf(), args}, wanted).first->second);
  }
  return folded_.at(term);
}

}  // namespace safecuda::checker
