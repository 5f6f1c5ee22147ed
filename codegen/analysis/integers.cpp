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

class LinearExpander {
 public:
  LinearExpander(const Function& kernel, Expansion expansion) : kernel_(kernel), expansion_(expansion) {}

  LinearForm expand(OpId value, int depth) const {
    if (const std::optional<Scalar> constant = constant_of(kernel_, value)) return {{}, constant->bits};
    const std::optional<LinearForm> form =
        depth < kMaxDepth ? look_inside(kernel_[value], depth + 1) : std::nullopt;
    return form && is_wanted(*form) ? *form : LinearForm{{{value, 1}}};
  }

 private:
  std::optional<LinearForm> look_inside(const Op& op, int depth) const {
    if (keeps_value(kernel_, op)) return expand(op.operand(), depth);
    if (!is_integer(op.type) || !(op.exact || size_of(op.type) == 8)) return std::nullopt;
    if (op.kind == OpKind::Add || op.kind == OpKind::Sub) {
      LinearForm form = expand(op.left(), depth);
      form.add(expand(op.right(), depth), op.kind == OpKind::Add ? 1 : ~Bits{0});
      return form;
    }
    for (const size_t side : {1, 0}) {
      const bool scales = op.kind == OpKind::Mul || (op.kind == OpKind::Shl && side == 1);
      const std::optional<Scalar> factor = scales ? constant_of(kernel_, op.operands[side]) : std::nullopt;
      if (!factor) continue;
      LinearForm form;
      form.add(
          expand(op.operands[1 - side], depth),
          op.kind == OpKind::Mul ? factor->bits : Bits{1} << (factor->bits % (Bits{8} * size_of(op.type))));
      return form;
    }
    return std::nullopt;
  }

  bool is_wanted(const LinearForm& form) const {
    const auto is_counter = [&](const auto& term) { return kernel_[term.first].kind == OpKind::For; };
    return expansion_ == Expansion::Whole || form.constant != 0 ||
           std::ranges::any_of(form.terms, is_counter);
  }

  const Function& kernel_;
  Expansion expansion_;
};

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
  return LinearExpander(kernel, expansion).expand(value, 0);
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
