#include "codegen/analysis/integers.h"

#include <algorithm>

#include "ir/primitive.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

// Values share operands, so a search with no limit could take exponential time.
constexpr int kMaxDepth = 8;

bool keeps_value(const Function& kernel, const Op& op) {
  if (op.kind != OpKind::Convert) return false;
  const Type from = kernel[op.operands[0]].type;
  const bool widens = min_of(op.type) <= min_of(from) && max_of(from) <= max_of(op.type);
  return is_integer(from) && is_integer(op.type) && (op.exact || widens);
}

class Expander {
 public:
  Expander(const Function& kernel, Expansion expansion) : kernel_(kernel), expansion_(expansion) {}

  LinearForm expand(OpId value, int depth) const {
    if (const std::optional<Scalar> constant = constant_of(kernel_, value)) return {{}, constant->bits};
    const std::optional<LinearForm> form =
        depth < kMaxDepth ? look_inside(kernel_[value], depth + 1) : std::nullopt;
    return form && is_wanted(*form) ? *form : LinearForm{{{value, 1}}};
  }

 private:
  std::optional<LinearForm> look_inside(const Op& op, int depth) const {
    if (keeps_value(kernel_, op)) return expand(op.operands[0], depth);
    if (!is_integer(op.type) || !(op.exact || size_of(op.type) == 8)) return std::nullopt;
    if (op.kind == OpKind::Add || op.kind == OpKind::Sub) {
      LinearForm form = expand(op.operands[0], depth);
      form.add(expand(op.operands[1], depth), op.kind == OpKind::Add ? 1 : ~Bits{0});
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

std::optional<Wide> integer_of(const Function& kernel, OpId value) {
  const std::optional<Scalar> constant = constant_of(kernel, value);
  return constant ? std::optional(integer_value(*constant)) : std::nullopt;
}

bool is_non_negative(const Function& kernel, OpId value) {
  const Op& op = kernel[value];
  if (!is_signed_integer(op.type) || is_of(op.kind, OpClass::Position)) return true;
  if (const std::optional<Wide> constant = integer_of(kernel, value)) return *constant >= 0;
  if (op.range && op.range->low >= 0) return true;
  return keeps_value(kernel, op) && is_non_negative(kernel, op.operands[0]);
}

void LinearForm::add(const LinearForm& other, Bits factor) {
  constant += other.constant * factor;
  for (const auto& [value, multiple] : other.terms) {
    terms[value] += multiple * factor;
    if (terms[value] == 0) terms.erase(value);
  }
}

LinearForm linear_form(const Function& kernel, OpId value, Expansion expansion) {
  return Expander(kernel, expansion).expand(value, 0);
}

bool are_equal(const Function& kernel, OpId a, OpId b) {
  LinearForm form = linear_form(kernel, a, Expansion::Whole);
  form.add(linear_form(kernel, b, Expansion::Whole), ~Bits{0});
  return form.terms.empty() && form.constant == 0;
}

bool has_positive_step(const Function& kernel, const Op& loop) {
  if (const std::optional<Wide> step = integer_of(kernel, loop.operands[2])) return *step > 0;
  const std::optional<Range> steps = kernel[loop.operands[2]].range;
  return loop.exact || (steps && steps->low > 0);
}

std::optional<Wide> constant_trips(const Function& kernel, const Op& loop) {
  const std::optional<Wide> step = integer_of(kernel, loop.operands[2]);
  LinearForm distance = linear_form(kernel, loop.operands[1], Expansion::Whole);
  distance.add(linear_form(kernel, loop.operands[0], Expansion::Whole), ~Bits{0});
  if (!step || *step <= 0 || !distance.terms.empty()) return std::nullopt;
  const auto& info = loop.info<LoopInfo>();
  const Wide values =
      Wide{static_cast<int64_t>(distance.constant)} * (info.down ? -1 : 1) + (info.inclusive ? 1 : 0);
  return values <= 0 ? 0 : (values + *step - 1) / *step;
}

}  // namespace safecuda::codegen
