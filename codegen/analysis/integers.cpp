#include "codegen/analysis/integers.h"

#include <algorithm>

namespace safecuda::codegen {
namespace {

// Values share operands, so a search with no limit could take exponential time.
constexpr int kMaxDepth = 8;

bool keeps_value(const Function& kernel, const Op& op) {
  if (op.kind != OpKind::Convert) return false;
  const Type from = kernel[op.operand()].type;
  const bool widens = min_of(op.type) <= min_of(from) && max_of(from) <= max_of(op.type);
  return is_integer(from) && is_integer(op.type) && (op.exact || widens);
}

// The form of a value from those of its operands, if it is linear in them.
std::optional<LinearForm> look_inside(const Function& kernel, const Op& op, const auto& expand) {
  if (keeps_value(kernel, op)) return expand(op.operand());
  if (!is_integer(op.type) || !(op.exact || size_of(op.type) == 8)) return std::nullopt;
  if (op.kind == OpKind::Add || op.kind == OpKind::Sub) {
    LinearForm form = expand(op.left());
    form.add(expand(op.right()), op.kind == OpKind::Add ? 1 : ~Bits{0});
    return form;
  }
  for (const size_t side : {1, 0}) {
    const bool scales = op.kind == OpKind::Mul || (op.kind == OpKind::Shl && side == 1);
    const std::optional<Scalar> factor = scales ? constant_of(kernel, op.operands[side]) : std::nullopt;
    if (!factor) continue;
    LinearForm form;
    form.add(expand(op.operands[1 - side]), op.kind == OpKind::Mul
                                                ? factor->bits
                                                : Bits{1} << (factor->bits % (Bits{8} * size_of(op.type))));
    return form;
  }
  return std::nullopt;
}

LinearForm form_at(const Function& kernel, OpId value, Expansion expansion, int depth) {
  if (const std::optional<Scalar> constant = constant_of(kernel, value)) return {{}, constant->bits};
  const auto expand = [&](OpId operand) { return form_at(kernel, operand, expansion, depth + 1); };
  const auto form = depth < kMaxDepth ? look_inside(kernel, kernel[value], expand) : std::nullopt;
  const auto is_counter = [&](const auto& term) { return kernel[term.first].kind == OpKind::For; };
  const bool is_wanted = form && (expansion == Expansion::Whole || form->constant != 0 ||
                                  std::ranges::any_of(form->terms, is_counter));
  return is_wanted ? *form : LinearForm{{{value, 1}}};
}

}  // namespace

OpId narrow_source(const Function& kernel, OpId value) {
  const Op& op = kernel[value];
  return op.kind == OpKind::Convert && kernel[op.operand()].type == Type::I32 ? op.operand() : OpId{};
}

std::optional<std::pair<OpId, OpId>> sum_with_constant(const Function& kernel, OpId value) {
  const Op& op = kernel[value];
  if (op.kind != OpKind::Add || !constant_of(kernel, op.right())) return std::nullopt;
  return std::pair(op.left(), op.right());
}

bool is_non_negative(const Function& kernel, OpId value) {
  const Op& op = kernel[value];
  if (!is_signed_integer(op.type) || is_of(op.kind, OpClass::Position)) return true;
  if (const std::optional<Wide> constant = constant_integer(kernel, value)) return *constant >= 0;
  if (op.range && op.range->low >= 0) return true;
  return keeps_value(kernel, op) && is_non_negative(kernel, op.operand());
}

void LinearForm::add(const LinearForm& other, Bits factor) {
  constant += other.constant * factor;
  for (const auto& [value, multiple] : other.terms) {
    terms[value] += multiple * factor;
    if (terms[value] == 0) terms.erase(value);
  }
}

LinearForm linear_form(const Function& kernel, OpId value, Expansion expansion) {
  return form_at(kernel, value, expansion, 0);
}

LinearForm difference_of(const Function& kernel, OpId minuend, OpId subtrahend) {
  LinearForm form = linear_form(kernel, minuend, Expansion::Whole);
  form.add(linear_form(kernel, subtrahend, Expansion::Whole), ~Bits{0});
  return form;
}

bool are_equal(const Function& kernel, OpId a, OpId b) {
  const LinearForm form = difference_of(kernel, a, b);
  return form.terms.empty() && form.constant == 0;
}

bool has_positive_step(const Function& kernel, const Op& loop) {
  const OpId step = CountedLoop(loop).step;
  if (const std::optional<Wide> known = constant_integer(kernel, step)) return *known > 0;
  return loop.exact || (kernel[step].range && kernel[step].range->low > 0);
}

std::optional<Wide> constant_trips(const Function& kernel, const CountedLoop& loop) {
  const std::optional<Wide> step = constant_integer(kernel, loop.step);
  const LinearForm distance = difference_of(kernel, loop.bound, loop.start);
  if (!step || *step <= 0 || !distance.terms.empty()) return std::nullopt;
  return loop.trips(static_cast<int64_t>(distance.constant), *step);
}

}  // namespace safecuda::codegen
