// The terms of primitives, shuffles and votes.
#include "base/error.h"
#include "checker/logic/rewrite.h"
#include "checker/trace/tracer.h"

namespace safecuda::checker {
namespace {

// If the operation is `a * b / a == b`, which is how ir/build/exactness.h tests a product, gives `a * b`.
OpId tested_product(const ir::Function& function, const ir::Op& test) {
  if (test.kind != OpKind::Eq) return {};
  const ir::Op& quotient = function[test.left()];
  if (quotient.kind != OpKind::Div || !is_signed_integer(quotient.type)) return {};
  const ir::Op& product = function[quotient.left()];
  const bool is_test =
      product.kind == OpKind::Mul && product.operands == std::vector{quotient.right(), test.right()};
  return is_test ? quotient.left() : OpId{};
}

using ir::OpKind;

// Past these, a product or another thread's value is left opaque, which keeps formulas small.
constexpr size_t kMaxProductParts = 64;
constexpr size_t kMaxDegree = 6;
constexpr int kMaxRelayedSize = 400;

size_t degree_of(const Terms& terms, const Polynomial& polynomial) {
  size_t degree = 0;
  for (const auto& part : polynomial.parts) degree = std::max(degree, terms.factors(part.first).size());
  return degree;
}

Wide largest_coefficient(const Polynomial& polynomial) {
  Wide largest = magnitude(polynomial.constant);
  for (const auto& part : polynomial.parts) largest = std::max(largest, magnitude(part.second));
  return largest;
}

bool can_multiply(const Terms& terms, Term a, Term b) {
  const Polynomial left = terms.polynomial(a);
  const Polynomial right = terms.polynomial(b);
  const auto bits = [&](Term term, const Polynomial& polynomial) {
    return bit_length(terms[term].tabular ? terms.range(term).largest() : largest_coefficient(polynomial));
  };
  return left.parts.size() * right.parts.size() <= kMaxProductParts &&
         degree_of(terms, left) + degree_of(terms, right) <= kMaxDegree &&
         bits(a, left) + bits(b, right) <= 100;
}

// The size of the aligned groups of threads in which each warp has the same values, lane by lane.
Wide span_of_equal_warps(Terms& t, Term value, Term thread, Wide width) {
  Wide span = t.range(thread).high + 1;
  Rewriter in_next_warp(t, kThread, [&](Term term, const std::vector<Term>&) -> std::optional<Term> {
    const Node& node = t[term];
    if (node.kind != Kind::Div || node.args[0] != thread || node.value <= width) return std::nullopt;
    span = gcd(span, node.value);
    return term;
  });
  in_next_warp.replace(thread, t.add(thread, width));
  return in_next_warp(value) == value && span % width == 0 ? span : width;
}

}  // namespace

Interval Tracer::range_of(ir::Type type) {
  return Interval::of(ir::is_integer(type) || type == ir::Type::Bool ? type : ir::Type::U64);
}

Wide Tracer::number_of(ir::Scalar scalar) {
  return ir::is_float(scalar.type) ? scalar.bits : ir::integer_value(scalar);
}

// A function of its operands alone. For floats, frontend/passes/pass.h is what makes that so.
Term Tracer::opaque_function(OpId id) {
  const Op& op = function_[id];
  const ir::Type operand = function_[op.operands.back()].type;
  const int variant = op.kind == OpKind::Math ? static_cast<int>(op.info<ir::MathFunction>()) : 0;
  const auto [known, is_new] = functions_.try_emplace(
      {static_cast<int>(op.kind), static_cast<int>(op.type), static_cast<int>(operand), variant});
  if (is_new) known->second = t_.declare({Role::Opaque, range_of(op.type)});
  return t_.apply(known->second, trace_.values_of(op.operands));
}

// A value of one place, which is fixed by the keys, the block and the iterations.
Term Tracer::opaque(OpId id, Interval range, std::vector<Term> keys, Role role) {
  const auto [known, is_new] = leaves_.try_emplace({id, role});
  if (is_new) known->second = t_.declare({role, range, "", id});
  keys.insert(keys.end(), trace_.block.begin(), trace_.block.end());
  for (const Term iteration : iterations()) keys.push_back(iteration);
  return t_.apply(known->second, std::move(keys));
}

Term Tracer::primitive(OpId id) {
  const Op& op = function_[id];
  const Term a = value(op.left());
  const Term b = value(op.operands.back());
  if (op.kind == OpKind::Select) return t_.choice(t_.truth(a), value(ir::select_parts(op).then), b);
  const ir::Type operand = function_[op.operand()].type;
  if (ir::is_float(op.type) || ir::is_float(operand) || op.kind == OpKind::Math) return opaque_function(id);
  if (ir::is_of(op.kind, ir::OpClass::BitCount)) {
    const BitCounts::Count count = bit_counts_.count(op.kind, 8 * ir::size_of(operand), a);
    assume(count.fact);
    return count.value;
  }
  if (op.kind == OpKind::Convert || op.kind == OpKind::BitCast) return conversion(id);
  if (op.type != ir::Type::Bool) return integer_primitive(id);
  if (op.kind == OpKind::And) return t_.flag(t_.all({t_.truth(a), t_.truth(b)}));
  if (op.kind == OpKind::Or) return t_.flag(t_.any({t_.truth(a), t_.truth(b)}));
  if (op.kind == OpKind::Not) return t_.flag(t_.negation(t_.truth(a)));
  if (const Term test = product_test(op)) return t_.flag(test);
  if (op.kind == OpKind::Eq) return t_.flag(t_.eq(a, b));
  if (op.kind == OpKind::Ne || op.kind == OpKind::Xor) return t_.flag(t_.negation(t_.eq(a, b)));
  if (op.kind == OpKind::Lt) return t_.flag(t_.lt(a, b));
  if (op.kind == OpKind::Le) return t_.flag(t_.le(a, b));
  return opaque_function(id);
}

// What `a * b / a == b` means, with no division. Nothing for another operation.
Term Tracer::product_test(const Op& op) {
  const OpId product = tested_product(function_, op);
  if (!product) return {};
  const Term a = value(function_[product].left());
  const Term b = value(function_[product].right());
  if (!can_multiply(t_, a, b)) return {};
  const Term fits = t_.inside(t_.mul(a, b), Interval::of(function_[product].type));
  const Term wraps_back =
      t_.all({t_.eq(a, t_.constant(-1)), t_.eq(b, t_.constant(ir::min_of(function_[product].type)))});
  return t_.all({t_.any({fits, wraps_back}), t_.implies(t_.zero(a), t_.zero(b))});
}

Term Tracer::integer_primitive(OpId id) {
  const Op& op = function_[id];
  const Term a = value(op.left());
  const Term b = value(op.operands.back());
  const bool is_signed = ir::is_signed_integer(op.type);
  const auto fit = [&](Term exact) { return fitted(id, exact, is_signed ? Kind::Overflow : Kind::Wrap); };
  if (op.kind == OpKind::Add) return fit(t_.add(a, b));
  if (op.kind == OpKind::Sub) return fit(t_.sub(a, b));
  if (op.kind == OpKind::Mul) return can_multiply(t_, a, b) ? fit(t_.mul(a, b)) : opaque_product(id);
  if (op.kind == OpKind::Neg) return fit(t_.scale(a, -1));
  if (op.kind == OpKind::Abs) return fit(t_.max(a, t_.scale(a, -1)));
  if (op.kind == OpKind::Min) return t_.min(a, b);
  if (op.kind == OpKind::Max) return t_.max(a, b);
  if (op.kind == OpKind::And) return t_.bitwise(Kind::BitAnd, a, b);
  if (op.kind == OpKind::Or) return t_.bitwise(Kind::BitOr, a, b);
  if (op.kind == OpKind::Xor) return t_.bitwise(Kind::BitXor, a, b);
  if (op.kind == OpKind::Not) return t_.sub(t_.constant(is_signed ? -1 : ir::max_of(op.type)), a);
  if (op.kind == OpKind::Shl || op.kind == OpKind::Shr) return shift(id);
  if (op.kind == OpKind::Div || op.kind == OpKind::Rem || op.kind == OpKind::CeilDiv) return division(id);
  throw InternalError("an integer primitive without a term");
}

void Tracer::note_wrap(OpId id) {
  if (!probing_ && !in_setup_) trace_.may_wrap.insert(id);
}

Term Tracer::opaque_product(OpId id) {
  if (ir::is_signed_integer(function_[id].type)) note_wrap(id);
  return opaque_function(id);
}

// The machine's result, given the mathematical one.
Term Tracer::fitted(OpId id, Term exact, Kind wrap) {
  const Op& op = function_[id];
  const Term fits = t_.inside(exact, Interval::of(op.type));
  if (in_setup_ && wrap == Kind::Overflow && function_.kind != ir::FunctionKind::Definition) {
    assume(fits);  // The launcher refuses the launch otherwise.
  } else if (!proves(fits, Effort::Quick)) {
    if (wrap == Kind::Overflow) note_wrap(id);
    const Term wrapped = t_.wrap(wrap, exact, op.type);
    if (t_[wrapped].kind == Kind::Overflow) trace_.overflows.push_back({id, wrapped});
    return wrapped;
  }
  learned(id).exact |= records();
  return exact;
}

Term Tracer::division(OpId id) {
  const Op& op = function_[id];
  const Term a = value(op.left());
  const Term b = value(op.right());
  const Term zero = t_.constant(0);
  if (in_setup_ && function_.kind != ir::FunctionKind::Definition) assume(t_.negation(t_.zero(b)));
  const bool positive = proves(t_.lt(zero, b), Effort::Quick);
  const Wide divisor = t_.value_of(b).value_or(0);

  Term exact;
  if (op.kind == OpKind::Rem) {
    exact = t_.remainder(a, b);
  } else if (op.kind == OpKind::Div) {
    exact = t_.quotient(a, b);
  } else if (divisor > 0) {
    exact = t_.div(t_.add(a, divisor - 1), divisor);
  } else {
    const Term r = t_.remainder(a, b);
    const Term up = positive ? t_.lt(zero, r) : t_.choice(t_.lt(zero, b), r, t_.scale(r, -1));
    exact = t_.add(t_.quotient(a, b), t_.flag(positive ? up : t_.lt(zero, up)));
  }
  learned(id).exact = positive && records();
  if (positive || op.kind == OpKind::Rem || !ir::is_signed_integer(op.type)) return exact;
  const Term result = fitted(id, exact, Kind::Overflow);
  learned(id).exact = false;
  return result;
}

Term Tracer::shift(OpId id) {
  const Op& op = function_[id];
  const Term a = value(op.left());
  const Wide width = Wide{8} * ir::size_of(op.type);
  const Term given = value(op.right());
  const Term count = t_.range(given).within({0, width - 1}) ? given : t_.mod(given, width);
  const bool left = op.kind == OpKind::Shl;
  std::vector<Term> entries;
  for (Wide i = 0; i <= t_.range(count).high; i++) {
    const Wide power = Wide{1} << std::max(i, t_.range(count).low);
    entries.push_back(left ? t_.constant(power) : t_.div(a, power));
  }
  const Term table = t_.table(count, std::move(entries));
  if (!left) return table;
  if (!can_multiply(t_, a, table)) return opaque_product(id);
  return fitted(id, t_.mul(a, table), ir::is_signed_integer(op.type) ? Kind::Overflow : Kind::Wrap);
}

Term Tracer::conversion(OpId id) {
  const Op& op = function_[id];
  const ir::Type from = function_[op.operand()].type;
  const Term a = value(op.left());
  if (op.type == ir::Type::Bool) return t_.flag(t_.negation(t_.zero(a)));
  if (op.kind == OpKind::BitCast) return t_.wrap(Kind::Wrap, a, op.type);
  if (Interval::of(from).within(Interval::of(op.type))) return a;
  const bool narrows = ir::is_signed_integer(op.type) || ir::size_of(op.type) < ir::size_of(from);
  return fitted(id, a, narrows ? Kind::Overflow : Kind::Wrap);
}

// Every term is a function of the thread's id, so another thread's value is a substitution away. That
// thread has computed it too, as the operation is a collective.
Term Tracer::as_held_by(OpId id, Term value, Term thread) {
  if (!t_.has(value, kThread)) return value;
  const Interval threads = t_.range(trace_.thread);
  const Term source = t_.max(t_.min(thread, t_.constant(threads.high)), t_.constant(0));
  if (t_[value].size > kMaxRelayedSize) return opaque(id, range_of(function_[id].type), {source});
  return substitute(t_, value, trace_.thread, source);
}

Term Tracer::shuffle(OpId id) {
  const Op& op = function_[id];
  const ir::ShuffleParts parts = ir::shuffle_parts(op);
  const Term amount = value(parts.lane);
  const Term width = value(parts.width);
  const Term lane = t_.remainder(trace_.thread, width);
  Term source;
  switch (op.info<ir::ShuffleKind>()) {
    case ir::ShuffleKind::Index: source = amount; break;
    case ir::ShuffleKind::Up: source = t_.sub(lane, amount); break;
    case ir::ShuffleKind::Down: source = t_.add(lane, amount); break;
    case ir::ShuffleKind::Xor: source = t_.bitwise(Kind::BitXor, lane, amount); break;
  }
  const Term exists = t_.all({t_.not_negative(source), t_.lt(source, width)});
  const Term first = t_.mul(t_.quotient(trace_.thread, width), width);
  return as_held_by(id, value(parts.value), t_.choice(exists, t_.add(first, source), trace_.thread));
}

Term Tracer::vote(OpId id) {
  const Op& op = function_[id];
  const Term own = value(ir::vote_parts(op).value);
  const Term width = value(ir::vote_parts(op).width);
  const auto lanes = t_.value_of(width);
  const Term span =
      lanes > Wide{0} ? t_.constant(span_of_equal_warps(t_, own, trace_.thread, *lanes)) : width;
  const Term warp = t_.quotient(trace_.thread, span);
  const Interval masks{0, (Wide{1} << std::clamp<Wide>(t_.range(width).high, 1, 32)) - 1};
  const ir::VoteKind kind = op.info<ir::VoteKind>();
  if (kind == ir::VoteKind::Ballot || kind == ir::VoteKind::MatchAny) {
    const bool matches = kind == ir::VoteKind::MatchAny;
    const Term mask = opaque(id, masks, matches ? std::vector{span, warp, own} : std::vector{span, warp});
    const Term bit = matches ? t_.constant(1) : own;
    assume(t_.all({t_.eq(bit_counts_.bit(mask, t_.remainder(trace_.thread, width)), bit), t_.le(bit, mask)}));
    return mask;
  }
  const Term result = opaque(id, {0, 1}, {span, warp});
  assume(kind == ir::VoteKind::All ? t_.le(result, own) : t_.le(own, result));
  return result;
}

}  // namespace safecuda::checker
