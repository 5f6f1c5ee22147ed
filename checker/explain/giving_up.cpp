#include "checker/explain/giving_up.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "checker/logic/rewrite.h"

namespace safecuda::checker {
namespace {

constexpr int kBitsOfASize = 15;  // Two such sizes multiply within an `int`.

// From the least to the most likely cause.
enum class Hardness : uint8_t { None, ProductOfSizes, Bits, Product, Division, Wrap };

struct HardOperation {
  Hardness hardness = Hardness::None;
  ir::OpId op{};
  Term term{};
};

Hardness hardness_of(const Terms& t, ir::OpKind kind, Term part) {
  const Node& node = t[part];
  const bool divides = kind == ir::OpKind::Div || kind == ir::OpKind::Rem || kind == ir::OpKind::CeilDiv;
  const bool is_of_sizes = !t.has(part, kThread | kBlock | kIteration | kData);
  if (node.kind == Kind::Product && kind == ir::OpKind::Mul)
    return is_of_sizes ? Hardness::ProductOfSizes : Hardness::Product;
  if ((node.kind == Kind::Quotient || node.kind == Kind::Remainder) && divides && !t.value_of(node.args[1]))
    return is_of_sizes ? Hardness::ProductOfSizes : Hardness::Division;
  const bool mixes_bits = kind == ir::OpKind::And || kind == ir::OpKind::Or || kind == ir::OpKind::Xor;
  return mixes_bits && node.kind >= Kind::BitAnd && node.kind <= Kind::BitXor ? Hardness::Bits
                                                                              : Hardness::None;
}

// Several operations may have one term. The last before the failure is the likeliest to have led to it.
HardOperation hardest_in(const Analysis& a, const Failure& failure, const std::vector<Term>& roots) {
  std::set<Term> parts;
  for (const Term root : roots)
    visit_subterms(a.terms, root, [&](Term part) { return parts.insert(part).second; });
  HardOperation hardest;
  for (ir::OpId id{0}; id.index < std::ssize(a.trace.values); id.index++) {
    const Term value = a.trace.values[id.index];
    if (!value || !a.function[id].span.file) continue;
    // The first wrap makes the later ones possible.
    const Kind kind = a.terms[value].kind;
    if ((kind == Kind::Overflow || kind == Kind::Wrap) && parts.contains(value))
      return {Hardness::Wrap, id, value};
    for (const auto& part : a.terms.polynomial(value).parts) {
      if (!parts.contains(part.first)) continue;
      const Hardness hardness = hardness_of(a.terms, a.function[id].kind, part.first);
      if (hardness > hardest.hardness || (hardness == hardest.hardness && id < failure.at.op))
        hardest = {hardness, id, part.first};
    }
  }
  return hardest;
}

std::string words_for(const Analysis& a, const HardOperation& hard) {
  switch (hard.hardness) {
    case Hardness::None: break;
    case Hardness::ProductOfSizes: return "arithmetic on sizes that are not constants";
    case Hardness::Bits: return "an operation on bits";
    case Hardness::Product: return "a product of two numbers that are not constants";
    case Hardness::Division: return "a division by a number that is not a constant";
    case Hardness::Wrap:
      return fmt::format("a result that may wrap in `{}`", ir::name_of(a.function[hard.op].type));
  }
  return {};
}

// A condition on each parameter of the term, where the contract does not imply it. `breach` is its opposite.
std::string missing_conditions(const Analysis& a, const Failure& failure, Term term, std::string_view words,
                               const std::function<Term(Term)>& breach) {
  std::vector<std::string> conditions;
  for (const auto& [name, parameter] : a.trace.parameters) {
    if (a.terms.value_of(parameter) || !contains(a.terms, term, parameter)) continue;
    const Term breached = a.terms.all({failure.at.condition, breach(parameter)});
    if (!a.prover.rules_out(breached, failure.question.facts, Effort::Quick))
      conditions.push_back(fmt::format("{} {}", name, words));
  }
  return fmt::to_string(fmt::join(conditions, " && "));
}

std::string advice_on(const Analysis& a, const Failure& failure, const Doubt& doubt,
                      const HardOperation& hard) {
  Terms& t = a.terms;
  const auto is_negative = [&](Term size) { return t.lt(size, t.constant(0)); };
  if (const std::string signs = missing_conditions(a, failure, hard.term, "> 0", is_negative); !signs.empty())
    return fmt::format("if no size is meant to be negative, say so: `requires({})`", signs);
  if (hard.hardness == Hardness::Wrap) {
    if (ir::size_of(a.function[hard.op].type) < ir::size_of(ir::Type::I64)) return "compute it in `long`";
    const auto is_large = [&](Term size) { return t.lt(t.constant(1 << kBitsOfASize), size); };
    const std::string bounds =
        missing_conditions(a, failure, hard.term, fmt::format("<= 1 << {}", kBitsOfASize), is_large);
    return bounds.empty() ? "" : fmt::format("bound the sizes, as in `requires({})`", bounds);
  }
  if (hard.hardness != Hardness::Product || !doubt.access || doubt.access->coordinates.size() != 1 ||
      !contains(t, doubt.access->coordinates[0], hard.term))
    return {};
  return fmt::format("if `{}` has rows, declare it with an extent for each axis and index it by coordinates",
                     a.function[doubt.access->array].info<ir::ArrayInfo>().name);
}

}  // namespace

void explain_giving_up(const Analysis& a, const Failure& failure, const Doubt& doubt,
                       Diagnostic& diagnostic) {
  HardOperation hard = hardest_in(a, failure, doubt.subject);
  if (hard.hardness == Hardness::None && failure.question.fault)
    hard = hardest_in(a, failure, {failure.question.fault});
  const bool is_found = hard.hardness != Hardness::None;
  if (is_found) diagnostic.notes.push_back({a.function[hard.op].span, "the solver gave up on this"});

  std::vector<std::string> remarks{fmt::format("the solver gave up on whether {}{}{}", doubt.whether,
                                               is_found ? ", which turns on " : "", words_for(a, hard))};
  if (failure.is_past_limit)
    remarks.emplace_back(
        "hard questions have used up the steps that one function gets: mend any other error first");
  const std::string advice = is_found ? advice_on(a, failure, doubt, hard) : "";
  if (!advice.empty()) remarks.push_back(advice);
  if (advice.empty() && doubt.access)
    remarks.emplace_back("if the access is right, `unsafe { }` around it leaves it out of the proof");
  diagnostic.remarks.insert(diagnostic.remarks.begin(), remarks.begin(), remarks.end());
}

}  // namespace safecuda::checker
