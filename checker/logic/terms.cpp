// The store of terms, and polynomials.
#include "checker/logic/terms.h"

#include <numeric>

#include "base/error.h"

namespace safecuda::checker {
namespace {

constexpr size_t kMaxTerms = 2'000'000;
constexpr int kSizeCap = 1 << 20;

Wide checked(bool overflowed, Wide result) {
  if (overflowed || magnitude(result) >= kUnbounded) throw TooLarge("a constant in a proof is too large");
  return result;
}

Wide times(Wide a, Wide b) {
  Wide product = 0;
  const bool overflowed = __builtin_mul_overflow(a, b, &product);
  return checked(overflowed, product);
}

Wide plus(Wide a, Wide b) { return checked(false, a + b); }

size_t hash_of(const Node& node) {
  size_t hash = static_cast<size_t>(node.kind);
  const auto mix = [&](Wide x) {
    hash = (hash ^ static_cast<size_t>(x ^ (x >> 64))) * 0x9e3779b97f4a7c15 + 1;
  };
  mix(node.value);
  for (const Term arg : node.args) mix(arg.index);
  for (const Wide coefficient : node.coefficients) mix(coefficient);
  return hash;
}

Traits traits_of(Role role) {
  switch (role) {
    case Role::Parameter: return kParameter;
    case Role::Thread: return kThread;
    case Role::Block: return kBlock;
    case Role::Iteration: return kIteration;
    case Role::Exit: return kExit;
    case Role::Loaded:
    case Role::Opaque: return kData;
    case Role::Taken: return kData | kTaken;
    case Role::Placeholder: return kPlaceholder;
  }
  return 0;
}

}  // namespace

Terms::Terms() : true_(intern({.kind = Kind::True})), false_(intern({.kind = Kind::Not, .args = {true_}})) {}

Term Terms::intern(Node node) {
  const bool is_leaf = node.kind == Kind::Apply;
  if (!node.is_boolean() && !is_leaf && node.kind != Kind::Constant && node.range.low == node.range.high) {
    return constant(node.range.low);
  }
  const size_t hash = hash_of(node);
  for (auto [found, end] = by_hash_.equal_range(hash); found != end; ++found) {
    const Node& old = nodes_[found->second];
    if (old.kind == node.kind && old.value == node.value && old.args == node.args &&
        old.coefficients == node.coefficients) {
      return found->second;
    }
  }
  if (nodes_.size() >= kMaxTerms) throw TooLarge("its proof needs too many terms");
  node.tabular = node.kind == Kind::Constant || node.kind == Kind::Sum || node.kind == Kind::Table;
  for (size_t i = 0; i < node.args.size(); i++) {
    const Node& arg = nodes_[node.args[i]];
    node.traits |= arg.traits;
    node.size = std::min(kSizeCap, node.size + arg.size);
    node.tabular &= arg.tabular || (node.kind == Kind::Table && i == 0);
  }
  const Term term = nodes_.add(std::move(node));
  by_hash_.emplace(hash, term);
  return term;
}

std::optional<Wide> Terms::value_of(Term term) const {
  const Node& node = nodes_[term];
  return node.kind == Kind::Constant ? std::optional(node.value) : std::nullopt;
}

Polynomial Terms::polynomial(Term term) const {
  const Node& node = nodes_[term];
  if (node.kind == Kind::Constant) return {node.value, {}};
  if (node.kind != Kind::Sum) return {0, {{term, 1}}};
  Polynomial result{node.value, {}};
  result.parts.reserve(node.args.size());
  for (size_t i = 0; i < node.args.size(); i++) result.parts.emplace_back(node.args[i], node.coefficients[i]);
  return result;
}

std::vector<Term> Terms::factors(Term monomial) const {
  return nodes_[monomial].kind == Kind::Product ? nodes_[monomial].args : std::vector{monomial};
}

Term Terms::apply(LeafId leaf, std::vector<Term> args) {
  return intern({.kind = Kind::Apply,
                 .value = leaf.index,
                 .args = std::move(args),
                 .range = leaves_[leaf].range,
                 .traits = traits_of(leaves_[leaf].role)});
}

Term Terms::constant(Wide value) {
  return intern({.kind = Kind::Constant, .value = value, .range = {value, value}});
}

Term Terms::sum(const Polynomial& polynomial) {
  std::vector<std::pair<Term, Wide>> flat;
  Wide offset = polynomial.constant;
  for (const auto& [part, factor] : polynomial.parts) {
    const Polynomial inner = this->polynomial(part);
    offset = plus(offset, times(inner.constant, factor));
    for (const auto& [term, coefficient] : inner.parts) flat.emplace_back(term, times(coefficient, factor));
  }
  std::ranges::sort(flat);

  Node node{.kind = Kind::Sum, .value = offset, .range = {offset, offset}};
  for (size_t i = 0; i < flat.size();) {
    const Term term = flat[i].first;
    Wide coefficient = 0;
    for (; i < flat.size() && flat[i].first == term; i++) coefficient = plus(coefficient, flat[i].second);
    if (coefficient == 0) continue;
    node.args.push_back(term);
    node.coefficients.push_back(coefficient);
    node.range = node.range + range(term) * Interval{coefficient, coefficient};
  }
  if (offset == 0 && node.args.size() == 1 && node.coefficients[0] == 1) return node.args[0];
  return intern(std::move(node));
}

Term Terms::mul(Term a, Term b) {
  if (const auto factor = value_of(a)) return scale(b, *factor);
  if (const auto factor = value_of(b)) return scale(a, *factor);
  for (const Term side : {a, b}) {
    if (nodes_[side].tabular)
      return by_entry(*first_table(side), a, b, [&](Term x, Term y) { return mul(x, y); });
  }
  const Polynomial left = polynomial(a);
  const Polynomial right = polynomial(b);
  Polynomial product{0, {{b, left.constant}}};
  for (const auto& [x, p] : left.parts) {
    product.parts.emplace_back(x, times(p, right.constant));
    for (const auto& [y, q] : right.parts) product.parts.emplace_back(monomial(x, y), times(p, q));
  }
  return sum(product);
}

Term Terms::total(const std::vector<Term>& addends) {
  return std::accumulate(addends.begin(), addends.end(), constant(0),
                         [&](Term a, Term b) { return add(a, b); });
}

Term Terms::product(const std::vector<Term>& factors) {
  return std::accumulate(factors.begin(), factors.end(), constant(1),
                         [&](Term a, Term b) { return mul(a, b); });
}

Term Terms::monomial(Term a, Term b) {
  if (nodes_[a].tabular || nodes_[b].tabular) return mul(a, b);
  Node node{.kind = Kind::Product, .args = factors(a), .range = {1, 1}, .traits = kNonlinear};
  for (const Term factor : factors(b)) node.args.push_back(factor);
  std::ranges::sort(node.args);
  for (const Term factor : node.args) node.range = node.range * range(factor);
  return intern(std::move(node));
}

Term Terms::rebuild(Term term, const std::vector<Term>& args) {
  const Node& node = nodes_[term];
  if (args == node.args) return term;
  switch (node.kind) {
    case Kind::Constant:
    case Kind::True: return term;
    case Kind::Apply: return apply(node.leaf(), args);
    case Kind::Sum: {
      Polynomial polynomial{node.value, {}};
      for (size_t i = 0; i < args.size(); i++) polynomial.parts.emplace_back(args[i], node.coefficients[i]);
      return sum(polynomial);
    }
    case Kind::Product: return product(args);
    case Kind::Div: return div(args[0], node.value);
    case Kind::Mod: return mod(args[0], node.value);
    case Kind::Quotient: return quotient(args[0], args[1]);
    case Kind::Remainder: return remainder(args[0], args[1]);
    case Kind::Wrap:
    case Kind::Overflow: return wrap(node.kind, args[0], node.type());
    case Kind::Min: return min(args[0], args[1]);
    case Kind::BitAnd:
    case Kind::BitOr:
    case Kind::BitXor: return bitwise(node.kind, args[0], args[1]);
    case Kind::Choice: return choice(args[0], args[1], args[2]);
    case Kind::Table: return table(args[0], {args.begin() + 1, args.end()});
    case Kind::NotNegative: return not_negative(args[0]);
    case Kind::Zero: return zero(args[0]);
    case Kind::Not: return negation(args[0]);
    case Kind::And: return all(args);
  }
  throw InternalError("a term of no kind");
}

}  // namespace safecuda::checker
