#include "frontend/values/exact.h"

#include <bit>

#include "frontend/values/arithmetic.h"
#include "frontend/values/conversions.h"
#include "frontend/values/places.h"
#include "ir/build/exactness.h"

namespace safecuda::frontend {
namespace {

// An upper bound on the bits of an integer's magnitude. Most sizes are `int`s, and so need no test.
int magnitude_bits(const ir::Builder& ir, OpId value, int depth = 6) {
  const ir::Op& op = ir[value];
  if (const std::optional<ir::Wide> known = ir.integer_of(value))
    return std::bit_width(static_cast<uint64_t>(*known < 0 ? -*known : *known));
  const int whole = 8 * ir::size_of(op.type) - (ir::is_signed_integer(op.type) ? 1 : 0);
  if (depth == 0 || op.type != ir::Type::I64) return whole;
  const auto of = [&](OpId operand) { return magnitude_bits(ir, operand, depth - 1); };
  if (op.kind == OpKind::Convert && !ir::is_float(ir[op.operand()].type)) return of(op.operand());
  if (op.kind == OpKind::Add || op.kind == OpKind::Sub) return std::max(of(op.left()), of(op.right())) + 1;
  if (op.kind == OpKind::Mul) return of(op.left()) + of(op.right());
  if (op.kind == OpKind::Div || op.kind == OpKind::CeilDiv) return of(op.left());
  return op.kind == OpKind::Neg || op.kind == OpKind::Abs ? of(op.operand()) : whole;
}

}  // namespace

std::pair<OpId, Region> exactly(Context& cx, const Expr& expr, ir::Type type, std::string_view what) {
  const auto [value, span, code] = deferred(cx, expr.span, [&] {
    const Override mode(cx.mode, cx.mode.apart(Exactly{cx.mode.exact_path()}));
    const Argument found = operand_of(cx, expr);
    if (type == ir::Type::I64 && found.value.is_number() && ir::is_float(found.value.type()->scalar)) {
      fail(cx, expr.span, "{} must be an integer, and this is {}", what, found.value,
           Fix{"write `ceil_div(n, d)` to round a quotient up"});
    }
    if (type == ir::Type::I64) to_integer(cx, found, what);
    return number(cx, convert(cx, found, type));
  });
  if (!is_speculable(cx, code))
    fail(cx, span, "`{}` may only compute with scalar parameters and constants", span);
  cx.ir.append(code);
  return {value.scalar(), code};
}

Tested exactly_tested(Context& cx, const Expr& expr, ir::Type type) {
  constexpr int kSafeBits = 62;
  const auto [value, code] = exactly(cx, expr, type);
  Tested tested{value, cx.ir.boolean(true)};
  // Inside another such expression, that one's test covers this.
  if (cx.mode.is_exact()) return tested;
  for (const OpId id : code) {
    const auto found = cx.exact_paths.find(id);
    if (found == cx.exact_paths.end()) continue;
    if (!is_division(cx.ir[id].kind) && cx.ir[id].type == ir::Type::I64 &&
        magnitude_bits(cx.ir, id) <= kSafeBits)
      continue;
    OpId passes = ir::test_exactness(cx.ir.at(cx.ir[id].span), id);
    if (const OpId path = found->second) passes = cx.ir.either(cx.ir.negation(path), passes);
    tested.is_exact = cx.ir.both(tested.is_exact, passes);
  }
  return tested;
}

OpId admitted_extent(Context& cx, const Expr& expr) {
  const Tested extent = exactly_tested(cx, expr, ir::Type::I64);
  cx.ir.at(expr.span);
  const std::string message = words(cx, "the extent `{}` overflows or divides by zero", expr.span);
  require(cx, OpKind::Admit, extent.is_exact, {Code::Overflow, {message}});
  return extent.value;
}

}  // namespace safecuda::frontend
