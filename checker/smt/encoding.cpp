#include "checker/smt/encoding.h"

#include "checker/logic/rewrite.h"

namespace safecuda::checker {
namespace {

Wide number_in(const z3::expr& numeral) {
  const std::string text = Z3_get_numeral_string(numeral.ctx(), numeral);
  Wide value = 0;
  for (const char digit : text) {
    if (digit != '-') value = value * 10 + (digit - '0');
  }
  if (!numeral.is_bv()) return text[0] == '-' ? -value : value;
  const Wide modulus = Wide{1} << numeral.get_sort().bv_size();
  return value >= modulus / 2 ? value - modulus : value;
}

}  // namespace

z3::expr_vector Encoding::encode(Term formula) {
  std::vector<Term> order;
  visit_subterms(terms_, formula, [&](Term term) {
    order.push_back(term);
    return true;
  });
  std::ranges::sort(order);
  for (const Term term : order) {
    done_.emplace(term, terms_[term].is_boolean() ? condition(terms_[term]) : integer(term));
  }
  assertions_.push_back(done_.at(formula));
  return assertions_;
}

std::unordered_map<Term, Wide> Encoding::leaf_values(const z3::model& model) const {
  std::unordered_map<Term, Wide> values;
  for (const auto& [term, expression] : done_) {
    if (terms_[term].kind != Kind::Apply) continue;
    const z3::expr value = model.eval(expression, true);
    if (value.is_numeral()) values[term] = number_in(value);
  }
  return values;
}

z3::expr Encoding::condition(const Node& node) {
  if (node.kind == Kind::True) return context_.bool_val(true);
  const z3::expr& first = done_.at(node.args[0]);
  if (node.kind == Kind::NotNegative) return first >= number(0, first);
  if (node.kind == Kind::Zero) return first == number(0, first);
  if (node.kind == Kind::Not) return !first;
  z3::expr_vector args(context_);
  for (const Term arg : node.args) args.push_back(done_.at(arg));
  return z3::mk_and(args);
}

z3::expr Encoding::function(const std::string& name, const z3::expr_vector& args, const z3::sort& result) {
  z3::sort_vector domain(context_);
  for (const z3::expr& arg : args) domain.push_back(arg.get_sort());
  return context_.function(name.c_str(), domain, result)(args);
}

z3::expr Encoding::bounded(const z3::expr& value, Interval range) {
  if (range.low > -kUnbounded) assertions_.push_back(value >= number(range.low, value));
  if (range.high < kUnbounded) assertions_.push_back(value <= number(range.high, value));
  return value;
}

z3::expr Encoding::table(const z3::expr& index, const z3::expr_vector& entries) {
  z3::expr result = entries.back();
  for (int i = static_cast<int>(entries.size()) - 2; i >= 0; i--) {
    result = z3::ite(index <= number(i, index), entries[i], result);
  }
  return result;
}

}  // namespace safecuda::checker
