// Extents, the grid and `requires`, whose integer arithmetic must give its mathematical result.
#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "frontend/elaborator.h"
#include "ir/build/exactness.h"

namespace safecuda::frontend {
namespace {

// An upper bound on the bits of an integer's magnitude. Most sizes are `int`s, and so need no test.
int magnitude_bits(const Emitter& ir, OpId value, int depth = 6) {
  const ir::Op& op = ir[value];
  if (const std::optional<ir::Wide> known = ir.integer_of(value))
    return std::bit_width(static_cast<uint64_t>(*known < 0 ? -*known : *known));
  const int whole = 8 * ir::size_of(op.type) - (ir::is_signed_integer(op.type) ? 1 : 0);
  if (depth == 0 || op.type != ir::Type::I64) return whole;
  const auto of = [&](size_t i) { return magnitude_bits(ir, op.operands[i], depth - 1); };
  if (op.kind == OpKind::Convert && !ir::is_float(ir[op.operands[0]].type)) return of(0);
  if (op.kind == OpKind::Add || op.kind == OpKind::Sub) return std::max(of(0), of(1)) + 1;
  if (op.kind == OpKind::Mul) return of(0) + of(1);
  if (op.kind == OpKind::Div || op.kind == OpKind::CeilDiv || op.kind == OpKind::Neg ||
      op.kind == OpKind::Abs)
    return of(0);
  return whole;
}

}  // namespace

OpId Elaborator::compute_exactly(const Expr& expr, ir::Type type, std::string_view what, Region& code) {
  OpId value;
  ir_.within(code, [&] {
    const Override mode(mode_,
                        {.is_muted = mode_.is_muted, .is_exact = true, .exact_path = mode_.exact_path});
    const Argument found{rvalue(expr), expr.span};
    if (type == ir::Type::I64 && found.value.kind == ValueKind::Scalars && found.value.type->is_number() &&
        ir::is_float(found.value.type->scalar)) {
      fail(Code::Type, expr.span,
           fmt::format("{} must be an integer, and this is {}", what, describe(found.value)),
           "write `ceil_div(n, d)` to round a quotient up");
    }
    if (type == ir::Type::I64) integer(found, what);
    value = convert(found, type);
  });
  if (!ir_.is_speculable(code)) {
    fail(Code::Type, expr.span,
         fmt::format("`{}` may only compute with scalar parameters and constants", quote(expr.span)));
  }
  ir_.append(code);
  return value;
}

OpId Elaborator::exactly(const Expr& expr, ir::Type type, std::string_view what) {
  Region code;
  return compute_exactly(expr, type, what, code);
}

Tested Elaborator::exactly_tested(const Expr& expr, ir::Type type) {
  constexpr int kSafeBits = 62;
  Region code;
  Tested tested{compute_exactly(expr, type, "an extent", code), ir_.boolean(true)};
  // Inside another such expression, that one's test covers this.
  if (mode_.is_exact) return tested;
  for (const OpId id : code) {
    const auto found = exact_paths_.find(id);
    if (found == exact_paths_.end()) continue;
    const OpKind kind = ir_[id].kind;
    const bool divides = kind == OpKind::Div || kind == OpKind::Rem || kind == OpKind::CeilDiv;
    if (!divides && ir_[id].type == ir::Type::I64 && magnitude_bits(ir_, id) <= kSafeBits) continue;
    OpId passes = ir::test_exactness(ir_.at(ir_[id].span), id);
    if (const OpId path = found->second) passes = ir_.binary(OpKind::Or, ir_.negation(path), passes);
    tested.is_exact = ir_.both(tested.is_exact, passes);
  }
  return tested;
}

// A host function refuses to go on with an inexact one, and a device function's callers check it.
OpId Elaborator::admitted_extent(const Expr& expr) {
  const Tested extent = exactly_tested(expr, ir::Type::I64);
  ir_.at(expr.span);
  require(OpKind::Admit, extent.is_exact,
          {Code::Overflow, {fmt::format("the extent `{}` overflows or divides by zero", quote(expr.span))}});
  return extent.value;
}

}  // namespace safecuda::frontend
