#include "codegen/tiles/scalar_function.h"

#include <algorithm>
#include <cmath>

#include "codegen/analysis/uses.h"
#include "codegen/passes/shorthand.h"
#include "codegen/tiles/low_bits.h"
#include "codegen/tiles/masks.h"
#include "ir/evaluate/primitive.h"

namespace safecuda::codegen {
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
    const OpId bits = code.primitive(OpKind::BitCast, Type::U32, {value});
    return code.binary(OpKind::Sub, code.plus(bits, bits), code.integer(Type::U32, 1));
  };
  OpId least;
  OpId most;  // A NaN gives a NaN either way.
  for (const OpId dividend : dividends) {
    const OpId size = code.primitive(OpKind::Abs, Type::F32, {dividend});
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
    return code.primitive(OpKind::Math, Type::F32, {a, b, c}, MathFunction::Fma);
  };
  const auto negated = [&](OpId value) { return code.primitive(OpKind::Neg, Type::F32, {value}); };
  const Registers quotients = add_variables(code, dividends);
  const auto shortly = [&] {
    const OpId reciprocal = code.binary(OpKind::Div, code.constant(float_scalar(Type::F32, 1)), divisor);
    const auto quotient_of = [&](OpId value) {
      const OpId guess = code.binary(OpKind::Mul, value, reciprocal);
      return fma(negated(fma(divisor, guess, negated(value))), reciprocal, guess);
    };
    set_each(code, quotients, mapped(dividends, quotient_of));
  };
  code.when(can_divide_shortly(code, dividends, divisor), shortly, [&] {
    const auto quotient_of = [&](OpId value) { return code.binary(OpKind::Div, value, divisor); };
    set_each(code, quotients, mapped(dividends, quotient_of));
  });
  return get_each(code, quotients);
}

// Sets the quotients whose divisor is also that of many others.
void share_divisions(ThreadCode& code, const Registers& dividends, const Registers& divisors,
                     Registers& quotients) {
  std::map<OpId, std::map<OpId, std::vector<size_t>>> places;
  for (size_t i = 0; i < divisors.size(); i++) places[divisors[i]][dividends[i]].push_back(i);
  for (const auto& [divisor, by_dividend] : places) {
    const std::optional<Scalar> known = code.constant_of(divisor);
    int exponent = 0;
    if (by_dividend.size() < kLeastSharedDivisions ||
        (known && std::frexp(float_value(*known), &exponent) == 0.5))
      continue;
    const Registers distinct = mapped(by_dividend, [](const auto& entry) { return entry.first; });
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
  const Function& kernel = code.function();
  for (const size_t side : {0, 1}) {
    const Op& sum = kernel[comparison.operands[side]];
    if (sum.kind != OpKind::Add || sum.type != Type::I32 || !sum.exact) continue;
    const std::optional<Range> part = kernel[sum.left()].range;
    const std::optional<Wide> constant = constant_integer(kernel, sum.right());
    if (!part || part->low < 0 || !constant || *constant < 0) continue;
    // The sum is not negative, so all negative limits are alike, and -1 cannot wrap.
    const OpId limit = code.binary(OpKind::Max, comparison.operands[1 - side], -1);
    const OpId rest = code.binary(OpKind::Sub, limit, sum.left());
    return side == 0 ? code.binary(comparison.kind, sum.right(), rest)
                     : code.binary(comparison.kind, rest, sum.right());
  }
  return {};
}

// Appends the element at those coordinates of a tile that is computed from nothing but coordinates.
OpId add_element(Builder& b, OpId tile, const std::vector<OpId>& coordinates) {
  Function& kernel = b.function();
  const Op& op = kernel[tile];
  if (op.kind == OpKind::Map) {
    Replacements values;
    for (const OpId id : op.body()) {
      Op inner = kernel[id];
      replace_operands(inner, values);
      values[id] = inner.kind == OpKind::Yield        ? inner.operand()
                   : inner.kind == OpKind::Coordinate ? coordinates[inner.info<Index>().value]
                   : inner.kind == OpKind::Element
                       ? add_element(b, op.operands[inner.info<Index>().value], coordinates)
                       : b.add(inner.kind, inner.type, inner.operands, inner.attribute);
    }
    return values[op.body().back()];
  }
  const Shape& shape = kernel[op.operand()].shape;
  std::vector<OpId> inner(shape.size());
  if (op.kind == OpKind::Reshape) {
    OpId place = b.i32(0);
    for (size_t axis = 0; axis < coordinates.size(); axis++)
      place = b.plus(b.times(place, op.shape[axis]), coordinates[axis]);
    inner = digits_of(b, place, shape);
  } else {
    for (size_t axis = 0; axis < shape.size(); axis++) {
      const size_t source = op.kind == OpKind::Permute ? op.info<AxisOrder>().axes[axis] : axis;
      inner[source] = shape[source] == 1 ? b.i32(0) : coordinates[axis];
    }
  }
  return add_element(b, op.operand(), inner);
}

}  // namespace

OpId as_one_map(Function& kernel, OpId tile) {
  const Op& op = kernel[tile];
  Region unplaced;
  Builder b(kernel, unplaced, op.span);
  const OpId map = b.shaped(OpKind::Map, op.type, op.shape);
  b.within(map, [&] {
    std::vector<OpId> coordinates;
    for (int axis = 0; std::cmp_less(axis, op.shape.size()); axis++)
      coordinates.push_back(b.add(OpKind::Coordinate, Type::I32, {}, Index{axis}));
    b.add(OpKind::Yield, Type::Void, {add_element(b, tile, coordinates)});
  });
  return map;
}

std::optional<OpKind> sole_primitive(const Function& kernel, const Op& fold) {
  const Op& result = kernel[yield_of(kernel, fold.body())];
  const bool is_sole =
      fold.operands.size() == 1 && only_computes(kernel, fold) && is_primitive(result.kind) &&
      result.operands.size() == 2 &&
      std::ranges::all_of(result.operands, [&](OpId id) { return is_parameter(kernel[id]); }) &&
      kernel[result.left()].info<Index>().value != kernel[result.right()].info<Index>().value;
  return is_sole ? std::optional(result.kind) : std::nullopt;
}

ScalarFunction::ScalarFunction(ThreadCode& code, Op& op)
    : code_(code),
      only_computes_(only_computes(code.function(), op)),
      body_(std::move(op.body())),
      results_(code[body_.back()].operands) {
  body_.pop_back();
  erase_ops(code.function(), body_, [&](OpId id) {
    if (is_parameter(code[id])) parameters_.push_back(id);
    return is_parameter(code[id]);
  });
}

bool ScalarFunction::uses_coordinates() const {
  return std::ranges::any_of(parameters_, [&](OpId id) { return code_[id].kind == OpKind::Coordinate; });
}

std::vector<Registers> ScalarFunction::call(const std::vector<Registers>& elements, const Registers& wanted,
                                            const std::vector<Registers>& coordinates) {
  std::vector<int> live;
  for (int i = 0; std::cmp_less(i, wanted.size()); i++) {
    if (!code_.is(wanted[i], false)) live.push_back(i);
  }
  Arguments arguments;
  for (const OpId parameter : parameters_) {
    const std::vector<Registers>& given = code_[parameter].kind == OpKind::Element ? elements : coordinates;
    arguments[parameter] = pick(given[code_[parameter].info<Index>().value], live);
  }
  std::vector<Registers> members = only_computes_ ? compute_together(std::move(arguments), pick(wanted, live))
                                                  : run_apart(arguments, pick(wanted, live));
  for (size_t m = 0; m < members.size() && live.size() < wanted.size(); m++) {
    const Registers values =
        std::exchange(members[m], Registers(wanted.size(), code_.zero(code_[results_[m]].type)));
    put(members[m], live, values);
  }
  return members;
}

std::vector<Registers> ScalarFunction::compute_together(Arguments values, const Registers& wanted) {
  const auto values_of = [&](OpId id) -> const Registers& {
    return values.try_emplace(id, wanted.size(), id).first->second;
  };
  for (const OpId id : body_) {
    const Op& op = code_[id];
    if (!is_primitive(op.kind)) {
      values[id].assign(wanted.size(), op.kind == OpKind::Const
                                           ? code_.constant({op.type, op.info<Bits>()})
                                           : code_.add(op.kind, op.type, op.operands, op.attribute));
      continue;
    }
    Registers results(wanted.size());
    if (op.kind == OpKind::Div && op.type == Type::F32)
      share_divisions(code_, values_of(op.left()), values_of(op.right()), results);
    if (op.kind == OpKind::Shr || op.kind == OpKind::And)
      share_low_bits(code_, op, values_of(op.left()), results);
    if (op.kind == OpKind::Select && is_float(op.type) && size_of(op.type) >= kRegisterBytes) {
      const SelectParts parts = select_parts(op);
      results = select_unless_interior(code_, values_of(parts.condition), values_of(parts.then),
                                       values_of(parts.otherwise));
      results.resize(wanted.size());
    }
    Op model = op;
    for (size_t i = 0; i < wanted.size(); i++) {
      if (results[i]) continue;
      for (size_t k = 0; k < op.operands.size(); k++) model.operands[k] = values_of(op.operands[k])[i];
      // What the checker learned is not true of padding.
      const bool is_real = code_.is(wanted[i], true);
      model.exact = is_real && op.exact;
      model.range = is_real ? op.range : std::nullopt;
      results[i] = compare_offset(code_, model);
      if (!results[i]) results[i] = code_.primitive_like(model);
    }
    values[id] = std::move(results);
  }
  return mapped(results_, values_of);
}

std::vector<Registers> ScalarFunction::run_apart(const Arguments& arguments, const Registers& wanted) {
  std::vector<Registers> members(results_.size());
  for (size_t i = 0; i < wanted.size(); i++) {
    Replacements copies;
    for (const auto& [parameter, values] : arguments) copies[parameter] = values[i];
    const Registers variables =
        mapped(results_, [&](OpId result) { return code_.variable("tile", code_.zero(code_[result].type)); });
    code_.when(wanted[i], [&] {
      code_.within(code_.add(OpKind::Block), [&] {
        for (const OpId id : body_) code_.append({clone(code_.function(), id, copies)});
        set_each(code_, variables,
                 mapped(results_, [&](OpId id) { return copies.try_emplace(id, id).first->second; }));
      });
    });
    for (size_t m = 0; m < members.size(); m++) members[m].push_back(code_.get(variables[m]));
  }
  return members;
}

}  // namespace safecuda::codegen
