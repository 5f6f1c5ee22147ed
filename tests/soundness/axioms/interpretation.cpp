#include "tests/soundness/axioms/interpretation.h"

#include "base/error.h"
#include "checker/logic/rewrite.h"
#include "ir/evaluate/primitive.h"

namespace safecuda::soundness {
namespace {

using checker::Kind;
using checker::Node;
using checker::Term;
using ir::Wide;

std::optional<Wide> sum_of(const Node& node, const std::vector<Wide>& args) {
  Wide sum = node.value;
  for (size_t i = 0; i < args.size(); i++) {
    Wide part = 0;
    if (__builtin_mul_overflow(args[i], node.coefficients[i], &part) ||
        __builtin_add_overflow(sum, part, &sum))
      return std::nullopt;
  }
  return sum;
}

std::optional<Wide> product_of(const std::vector<Wide>& args) {
  Wide product = 1;
  for (const Wide factor : args) {
    if (__builtin_mul_overflow(product, factor, &product)) return std::nullopt;
  }
  return product;
}

// For the kinds that need all their arguments.
std::optional<Wide> arithmetic(const Node& node, const std::vector<Wide>& args) {
  const auto rest = [&] { return (args[0] % node.value + node.value) % node.value; };
  switch (node.kind) {
    case Kind::Constant: return node.value;
    case Kind::True: return 1;
    case Kind::Sum: return sum_of(node, args);
    case Kind::Product: return product_of(args);
    case Kind::Div: return (args[0] - rest()) / node.value;
    case Kind::Mod: return rest();
    case Kind::Quotient: return args[1] == 0 ? 0 : args[0] / args[1];
    case Kind::Remainder: return args[1] == 0 ? 0 : args[0] % args[1];
    case Kind::Wrap:
    case Kind::Overflow: return ir::integer_value(ir::integer_scalar(node.type(), args[0]));
    case Kind::Min: return std::min(args[0], args[1]);
    case Kind::BitAnd: return args[0] & args[1];
    case Kind::BitOr: return args[0] | args[1];
    case Kind::BitXor: return args[0] ^ args[1];
    case Kind::NotNegative: return args[0] >= 0;
    case Kind::Zero:
    case Kind::Not: return args[0] == 0;
    case Kind::Apply:
    case Kind::Choice:
    case Kind::Table:
    case Kind::And: break;
  }
  throw InternalError("a term is not arithmetic");
}

// The argument that a Choice or a Table takes, given its first.
Term chosen_by(const Node& node, Wide selector) {
  if (node.kind == Kind::Choice) return node.args[selector != 0 ? 1 : 2];
  return node.args[1 + static_cast<size_t>(std::clamp<Wide>(selector, 0, std::ssize(node.args) - 2))];
}

}  // namespace

void Interpretation::set(Symbols symbols) {
  symbols_ = std::move(symbols);
  epoch_++;
}

std::optional<Wide> Interpretation::value(Term term) {
  const auto index = static_cast<size_t>(term.index);
  if (index >= memos_.size()) memos_.resize(index + 1);
  if (memos_[index].epoch != epoch_) memos_[index] = {epoch_, compute(term)};
  return memos_[index].value;
}

std::optional<std::vector<Wide>> Interpretation::values_of(const std::vector<Term>& terms) {
  std::vector<Wide> values;
  values.reserve(terms.size());
  for (const Term term : terms) {
    const std::optional<Wide> known = value(term);
    if (!known) return std::nullopt;
    values.push_back(*known);
  }
  return values;
}

std::optional<Wide> Interpretation::compute(Term term) {
  const Node& node = t_[term];
  if (node.kind == Kind::And) {
    if (std::ranges::any_of(node.args, [&](Term part) { return is(part, false); })) return 0;
    return values_of(node.args) ? std::optional<Wide>(1) : std::nullopt;
  }
  if (node.kind == Kind::Choice || node.kind == Kind::Table) {
    const std::optional<Wide> selector = value(node.args[0]);
    return selector ? value(chosen_by(node, *selector)) : std::nullopt;
  }
  std::optional<std::vector<Wide>> args = values_of(node.args);
  if (!args) return std::nullopt;
  if (node.kind != Kind::Apply) return arithmetic(node, *args);
  for (const auto& [symbol, known] : symbols_) {
    if (symbol == term) return known;
  }
  const auto found = seen_.find({node.leaf(), std::move(*args)});
  return found == seen_.end() ? std::nullopt : std::optional(found->second);
}

bool Interpretation::observe(Term term, Wide seen) {
  const Node& node = t_[term];
  if (!node.is_boolean() && (seen < node.range.low || seen > node.range.high)) return false;
  if (const std::optional<Wide> known = value(term)) return *known == seen;
  if (node.kind == Kind::Choice || node.kind == Kind::Table) {
    const std::optional<Wide> selector = value(node.args[0]);
    return !selector || observe(chosen_by(node, *selector), seen);
  }
  if (node.kind == Kind::Sum && node.args.size() == 1) {
    const Wide multiple = seen - node.value;
    return multiple % node.coefficients[0] == 0 && observe(node.args[0], multiple / node.coefficients[0]);
  }
  if (std::optional<std::vector<Wide>> args =
          node.kind == Kind::Apply ? values_of(node.args) : std::nullopt) {
    seen_[{node.leaf(), std::move(*args)}] = seen;
    epoch_++;
  }
  return true;
}

Term Interpretation::residue(Term term) {
  checker::Rewriter known(
      t_, ~checker::Traits{0}, [&](Term part, const std::vector<Term>& /*args*/) -> std::optional<Term> {
        const std::optional<Wide> number = t_[part].kind == Kind::Apply ? value(part) : std::nullopt;
        return number ? std::optional(t_.constant(*number)) : std::nullopt;
      });
  return known(term);
}

}  // namespace safecuda::soundness
