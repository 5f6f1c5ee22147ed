#include "codegen/tiles/scalar_function.h"

#include <algorithm>
#include <cmath>

#include "codegen/analysis/integers.h"
#include "codegen/passes/rewrite.h"
#include "ir/primitive.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

// Fewer quotients than this by one divisor do not pay for its reciprocal.
constexpr size_t kLeastSharedDivisions = 4;
// Between these powers of two and their inverses, no step of the short division leaves the normal floats.
constexpr int kDividendExponent = 100;
constexpr int kDivisorExponent = 24;

bool is_parameter(const Op& op) { return op.kind == OpKind::Element || op.kind == OpKind::Coordinate; }

// Whether all are zero or of a moderate size, and the divisor is positive, which keeps the sign of a zero.
OpId can_divide_shortly(ThreadCode& code, const Registers& dividends, OpId divisor) {
  const auto power = [&](int exponent) {
    return code.constant(float_scalar(Type::F32, std::ldexp(1, exponent)));
  };
  // Without its sign and less one, a zero is the greatest.
  const auto rank_of = [&](OpId value) {
    const OpId bits = code.unary(OpKind::BitCast, Type::U32, value);
    return code.binary(OpKind::Sub, code.binary(OpKind::Add, bits, bits), code.integer(Type::U32, 1));
  };
  OpId least;
  OpId most;  // A NaN gives a NaN either way.
  for (const OpId dividend : dividends) {
    const OpId size = code.unary(OpKind::Abs, Type::F32, dividend);
    least = least ? code.binary(OpKind::Min, least, rank_of(dividend)) : rank_of(dividend);
    most = most ? code.binary(OpKind::Max, most, size) : size;
  }
  return code.both(code.both(code.binary(OpKind::Le, rank_of(power(-kDividendExponent)), least),
                             code.binary(OpKind::Le, most, power(kDividendExponent))),
                   code.both(code.binary(OpKind::Le, power(-kDivisorExponent), divisor),
                             code.binary(OpKind::Le, divisor, power(kDivisorExponent))));
}

// A product with the correctly rounded reciprocal, corrected once by its remainder, is the correctly rounded
// quotient (Brisebarre, Muller and Raina, 2004).
Registers divide_all(ThreadCode& code, const Registers& dividends, OpId divisor) {
  const auto fma = [&](OpId a, OpId b, OpId c) {
    return code.builder().primitive(OpKind::Math, Type::F32, {a, b, c}, MathFunction::Fma);
  };
  const auto negated = [&](OpId value) { return code.unary(OpKind::Neg, Type::F32, value); };
  const Registers quotients = code.variables(dividends);
  const auto shortly = [&] {
    const OpId reciprocal = code.binary(OpKind::Div, code.constant(float_scalar(Type::F32, 1)), divisor);
    Registers values = dividends;
    for (OpId& value : values) {
      const OpId guess = code.binary(OpKind::Mul, value, reciprocal);
      value = fma(negated(fma(divisor, guess, negated(value))), reciprocal, guess);
    }
    code.set(quotients, values);
  };
  code.when(can_divide_shortly(code, dividends, divisor), shortly, [&] {
    Registers values = dividends;
    for (OpId& value : values) value = code.binary(OpKind::Div, value, divisor);
    code.set(quotients, values);
  });
  return code.get(quotients);
}

// Sets the quotients whose divisor is also that of many others.
void share_divisions(ThreadCode& code, const Registers& dividends, const Registers& divisors,
                     Registers& quotients) {
  std::map<OpId, std::map<OpId, std::vector<size_t>>> places;
  for (size_t i = 0; i < divisors.size(); i++) places[divisors[i]][dividends[i]].push_back(i);
  for (const auto& [divisor, by_dividend] : places) {
    const std::optional<Scalar> known = constant_of(code.kernel(), divisor);
    int exponent = 0;
    if (by_dividend.size() < kLeastSharedDivisions ||
        (known && std::frexp(float_value(*known), &exponent) == 0.5))
      continue;
    Registers distinct;
    for (const auto& entry : by_dividend) distinct.push_back(entry.first);
    const Registers results = divide_all(code, distinct, divisor);
    for (size_t k = 0; k < distinct.size(); k++) {
      for (const size_t i : by_dividend.at(distinct[k])) quotients[i] = results[k];
    }
  }
}

// A mask compares `thread's part + constant` with a limit that many registers share. With the thread's part
// moved to the limit, each takes one instruction. Gives nothing for any other primitive.
OpId compare_offset(ThreadCode& code, const Op& comparison) {
  if (comparison.kind != OpKind::Lt && comparison.kind != OpKind::Le) return {};
  const Function& kernel = code.kernel();
  for (const size_t side : {0, 1}) {
    const Op& sum = kernel[comparison.operands[side]];
    if (sum.kind != OpKind::Add || sum.type != Type::I32 || !sum.exact) continue;
    const std::optional<Range> part = kernel[sum.operands[0]].range;
    const std::optional<Wide> constant = integer_of(kernel, sum.operands[1]);
    if (!part || part->low < 0 || !constant || *constant < 0) continue;
    // The sum is not negative, so all negative limits are alike, and -1 cannot wrap.
    const OpId limit = code.binary(OpKind::Max, comparison.operands[1 - side], code.number(-1));
    const OpId rest = code.binary(OpKind::Sub, limit, sum.operands[0]);
    return side == 0 ? code.binary(comparison.kind, sum.operands[1], rest)
                     : code.binary(comparison.kind, rest, sum.operands[1]);
  }
  return {};
}

}  // namespace

bool only_computes(const Function& kernel, const Op& op) {
  return std::ranges::all_of(op.regions[0], [&](OpId id) {
    const OpKind kind = kernel[id].kind;
    return is_given(kind) || is_primitive(kind) || is_parameter(kernel[id]) || kind == OpKind::Yield;
  });
}

std::optional<OpKind> sole_primitive(const Function& kernel, const Op& fold) {
  const Op& result = kernel[kernel[fold.regions[0].back()].operands[0]];
  const bool is_sole =
      only_computes(kernel, fold) && is_primitive(result.kind) && result.operands.size() == 2 &&
      std::ranges::all_of(result.operands, [&](OpId id) { return is_parameter(kernel[id]); }) &&
      kernel[result.operands[0]].info<Index>().value != kernel[result.operands[1]].info<Index>().value;
  return is_sole ? std::optional(result.kind) : std::nullopt;
}

ScalarFunction::ScalarFunction(ThreadCode& code, Op& op)
    : code_(code),
      type_(op.type),
      only_computes_(only_computes(code.kernel(), op)),
      body_(std::move(op.regions[0])),
      result_(code.kernel()[body_.back()].operands[0]) {
  body_.pop_back();
  erase_ops(code.kernel(), body_, [&](OpId id) {
    if (is_parameter(code.kernel()[id])) parameters_.push_back(id);
    return is_parameter(code.kernel()[id]);
  });
}

bool ScalarFunction::uses_coordinates() const {
  return std::ranges::any_of(parameters_,
                             [&](OpId id) { return code_.kernel()[id].kind == OpKind::Coordinate; });
}

Registers ScalarFunction::call(std::span<const Call> calls) {
  std::vector<Call> wanted;
  for (const Call& call : calls) {
    if (!code_.is(call.wanted, false)) wanted.push_back(call);
  }
  Registers values;
  if (only_computes_) {
    values = compute_together(wanted);
  } else {
    for (const Call& call : wanted) values.push_back(run_alone(call));
  }
  Registers results;
  auto next = values.begin();
  for (const Call& call : calls)
    results.push_back(code_.is(call.wanted, false) ? code_.constant({type_, 0}) : *next++);
  return results;
}

OpId ScalarFunction::argument(const Call& call, OpId parameter) const {
  const Op& op = code_.kernel()[parameter];
  return (op.kind == OpKind::Element ? call.elements : call.coordinates)[op.info<Index>().value];
}

Registers ScalarFunction::compute_together(std::span<const Call> calls) {
  std::unordered_map<OpId, Registers> values;
  const auto values_of = [&](OpId id) -> const Registers& {
    return values.try_emplace(id, calls.size(), id).first->second;
  };
  for (const OpId parameter : parameters_) {
    for (const Call& call : calls) values[parameter].push_back(argument(call, parameter));
  }
  for (const OpId id : body_) {
    const Op& op = code_.kernel()[id];
    if (!is_primitive(op.kind)) {
      values[id].assign(calls.size(), op.kind == OpKind::Const
                                          ? code_.constant({op.type, op.info<Bits>()})
                                          : code_.builder().add(op.kind, op.type, op.operands, op.attribute));
      continue;
    }
    Registers results(calls.size());
    if (op.kind == OpKind::Div && op.type == Type::F32) {
      share_divisions(code_, values_of(op.operands[0]), values_of(op.operands[1]), results);
    }
    Op model = op;
    for (size_t i = 0; i < calls.size(); i++) {
      if (results[i]) continue;
      for (size_t k = 0; k < op.operands.size(); k++) model.operands[k] = values_of(op.operands[k])[i];
      // What the checker learned is not true of padding.
      const bool is_real = code_.is(calls[i].wanted, true);
      model.exact = is_real && op.exact;
      model.range = is_real ? op.range : std::nullopt;
      results[i] = compare_offset(code_, model);
      if (!results[i]) results[i] = code_.primitive(model);
    }
    values[id] = std::move(results);
  }
  return values_of(result_);
}

OpId ScalarFunction::run_alone(const Call& call) {
  Replacements copies;
  for (const OpId parameter : parameters_) copies[parameter] = argument(call, parameter);
  const Registers result = code_.variables({code_.constant({type_, 0})});
  code_.when(call.wanted, [&] {
    Region body;
    for (const OpId id : body_) body.push_back(clone(code_.kernel(), id, copies));
    const OpId block = code_.builder().add(OpKind::Block, Type::Void);
    code_.kernel()[block].regions[0] = std::move(body);
    code_.within(block, 0, [&] { code_.set(result, {copies.try_emplace(result_, result_).first->second}); });
  });
  return code_.get(result)[0];
}

}  // namespace safecuda::codegen
