// Terms for conditions and choices.
#include "checker/logic/terms.h"

namespace safecuda::checker {
namespace {

Wide common_factor(const Polynomial& polynomial) {
  Wide common = 0;
  for (const auto& part : polynomial.parts) common = gcd(common, part.second);
  return common;
}

}  // namespace

Term Terms::min(Term a, Term b) {
  const Interval difference = range(sub(a, b));
  if (difference.high <= 0) return a;
  if (difference.low >= 0) return b;
  const Interval result{std::min(range(a).low, range(b).low), std::min(range(a).high, range(b).high)};
  return intern({.kind = Kind::Min, .args = {std::min(a, b), std::max(a, b)}, .range = result});
}

Term Terms::choice(Term condition, Term then, Term otherwise) {
  if (is(condition, true) || then == otherwise) return then;
  if (is(condition, false)) return otherwise;
  if (nodes_[condition].kind == Kind::Not) return choice(negation(condition), otherwise, then);
  const Interval both = hull(range(then), range(otherwise));
  if (both.within({0, 1})) {
    return flag(any({all({condition, truth(then)}), all({negation(condition), truth(otherwise)})}));
  }
  return intern({.kind = Kind::Choice, .args = {condition, then, otherwise}, .range = both});
}

Term Terms::table(Term index, std::vector<Term> entries) {
  const Wide last = static_cast<Wide>(entries.size()) - 1;
  const auto first = static_cast<size_t>(std::clamp<Wide>(range(index).low, 0, last));
  entries.resize(static_cast<size_t>(std::clamp<Wide>(range(index).high, 0, last)) + 1);
  std::fill_n(entries.begin(), first, entries[first]);
  while (entries.size() > 1 && entries.back() == entries[entries.size() - 2]) entries.pop_back();
  if (entries.size() == 1) return entries[0];
  Node node{.kind = Kind::Table, .args = {index}, .range = range(entries[0]), .traits = kTable};
  for (const Term entry : entries) {
    node.args.push_back(entry);
    node.range = hull(node.range, range(entry));
  }
  return intern(std::move(node));
}

std::optional<Term> Terms::first_table(Term term) const {
  for (const auto& part : polynomial(term).parts) {
    if (nodes_[part.first].kind == Kind::Table) return part.first;
  }
  return std::nullopt;
}

// The term where `index` is `position`, as far as its outermost Tables go.
Term Terms::entry(Term term, Term index, size_t position) {
  Polynomial parts = polynomial(term);
  for (auto& part : parts.parts) {
    const Node& node = nodes_[part.first];
    if (node.kind == Kind::Table && node.args[0] == index) {
      part.first = node.args[std::min(position + 1, node.args.size() - 1)];
    }
  }
  return sum(parts);
}

Term Terms::by_entry(Term table, Term a, Term b, const std::function<Term(Term, Term)>& operation) {
  const Term index = nodes_[table].args[0];
  size_t length = 0;
  for (const Term side : {a, b}) {
    for (const auto& part : polynomial(side).parts) {
      const Node& node = nodes_[part.first];
      if (node.kind == Kind::Table && node.args[0] == index) length = std::max(length, node.args.size() - 1);
    }
  }
  std::vector<Term> entries;
  entries.reserve(length);
  for (size_t i = 0; i < length; i++) entries.push_back(operation(entry(a, index, i), entry(b, index, i)));
  return this->table(index, std::move(entries));
}

Term Terms::flag(Term condition) {
  if (is(condition, true) || is(condition, false)) return constant(is(condition, true) ? 1 : 0);
  return intern({.kind = Kind::Choice, .args = {condition, constant(1), constant(0)}, .range = {0, 1}});
}

Term Terms::truth(Term flag) { return not_negative(add(flag, -1)); }

Term Terms::not_negative(Term a) {
  if (range(a).low >= 0 || range(a).high < 0) return boolean(range(a).low >= 0);
  Polynomial parts = polynomial(a);
  const auto [first, coefficient] = parts.parts[0];
  if (coefficient < 0) return negation(not_negative(sum({-1, {{a, -1}}})));
  // Since the ranges did not decide, a lone flag must be set.
  if (const Node& node = nodes_[first];
      parts.parts.size() == 1 && node.kind == Kind::Choice && node.range.within({0, 1})) {
    return node.args[0];
  }
  const Wide common = common_factor(parts);
  for (auto& part : parts.parts) part.second /= common;
  parts.constant = floor_div(parts.constant, common);
  return intern({.kind = Kind::NotNegative, .args = {sum(parts)}});
}

Term Terms::zero(Term a) {
  if (range(a).low > 0 || range(a).high < 0) return false_;
  if (range(a).low == 0) return not_negative(scale(a, -1));
  if (range(a).high == 0) return not_negative(a);
  Polynomial parts = polynomial(a);
  const Wide common = common_factor(parts) * (parts.parts[0].second < 0 ? -1 : 1);
  if (parts.constant % common != 0) return false_;
  for (auto& part : parts.parts) part.second /= common;
  parts.constant /= common;
  return intern({.kind = Kind::Zero, .args = {sum(parts)}});
}

Term Terms::inside(Term a, Interval interval) {
  return all({le(constant(interval.low), a), le(a, constant(interval.high))});
}

Term Terms::side_of(Term test) {
  const bool is_negated = nodes_[test].kind == Kind::Not;
  const Node& node = nodes_[is_negated ? negation(test) : test];
  return node.kind != Kind::NotNegative ? Term{}
         : is_negated                   ? sum({-1, {{node.args[0], -1}}})
                                        : node.args[0];
}

Term Terms::negation(Term a) {
  return nodes_[a].kind == Kind::Not ? nodes_[a].args[0] : intern({.kind = Kind::Not, .args = {a}});
}

std::vector<Term> Terms::conjuncts(Term condition) const {
  if (is(condition, true)) return {};
  return nodes_[condition].kind == Kind::And ? nodes_[condition].args : std::vector{condition};
}

Term Terms::all(const std::vector<Term>& conditions) {
  std::vector<Term> flat;
  for (const Term condition : conditions) {
    if (is(condition, false)) return false_;
    for (const Term conjunct : conjuncts(condition)) flat.push_back(conjunct);
  }
  std::ranges::sort(flat);
  flat.erase(std::ranges::unique(flat).begin(), flat.end());
  for (const Term conjunct : flat) {
    const Node& node = nodes_[conjunct];
    if (node.kind == Kind::Not && std::ranges::includes(flat, conjuncts(node.args[0]))) return false_;
  }
  if (flat.size() <= 1) return flat.empty() ? true_ : flat[0];
  return intern({.kind = Kind::And, .args = std::move(flat)});
}

// What the alternatives share is kept outside, so that a path stays a list of conjuncts after a join.
Term Terms::any(std::vector<Term> conditions) {
  std::erase(conditions, false_);
  if (conditions.size() <= 1) return conditions.empty() ? false_ : conditions[0];
  Term shared = conditions[0];
  for (const Term condition : conditions) shared = without(shared, without(shared, condition));
  for (Term& condition : conditions) condition = negation(without(condition, shared));
  return all({shared, negation(all(conditions))});
}

Term Terms::without(Term condition, Term known) {
  std::vector<Term> rest;
  std::ranges::set_difference(conjuncts(condition), conjuncts(known), std::back_inserter(rest));
  return all(rest);
}

}  // namespace safecuda::checker
