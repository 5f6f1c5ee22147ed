#include "runtime/launch/formula.h"

#include <algorithm>
#include <ranges>

namespace safecuda::runtime {
namespace {

using ir::OpKind;

constexpr size_t kMaxComputations = 64;
constexpr std::array kMonotonic = {OpKind::Add,     OpKind::Sub, OpKind::Mul,    OpKind::Div,
                                   OpKind::CeilDiv, OpKind::Min, OpKind::Max,    OpKind::Neg,
                                   OpKind::Shl,     OpKind::Shr, OpKind::Convert};

}  // namespace

// Finds what the value needs with a work list, since users decide how deep an expression is.
std::optional<Formula> Formula::of(const ir::Function& function, const Setup& setup, ir::OpId value) {
  Formula formula;
  formula.result_ = setup.slot_of(value);
  std::vector<ir::OpId> needed = {value};
  for (size_t i = 0; i < needed.size(); i++) {
    const ir::Op& op = function[needed[i]];
    const int slot = setup.slot_of(needed[i]);
    if (!ir::is_integer(op.type) || needed.size() > kMaxComputations) return std::nullopt;
    if (op.kind == OpKind::Param) {
      if (std::ranges::count(formula.inputs_, slot, &Input::slot) != 0) continue;
      formula.inputs_.push_back({op.info<ir::ParamRef>().parameter, slot, op.type});
    } else if (op.kind != OpKind::Const) {
      if (std::ranges::count(kMonotonic, op.kind) == 0) return std::nullopt;
      formula.computations_.push_back(setup.computation_of(function, needed[i]));
      formula.is_identity_ &= op.kind == OpKind::Convert;
      for (const ir::OpId operand : op.operands) {
        if (std::ranges::count(needed, operand) == 0) needed.push_back(operand);
      }
    }
  }
  // Slots are numbered in program order.
  std::ranges::sort(formula.computations_, {}, &Computation::result);
  return formula;
}

std::optional<int64_t> Formula::evaluate(std::span<ir::Bits> values) const {
  for (const Computation& computation : computations_) {
    if (!computation.run(values)) return std::nullopt;
  }
  return static_cast<int64_t>(values[result_]);
}

Formula::Solutions Formula::solve(const Input& unknown, int64_t target, std::span<ir::Bits> values) const {
  const auto most = static_cast<int64_t>(std::min(ir::max_of(unknown.type), ir::max_of(ir::Type::I64) / 2));
  const auto at = [&](int64_t candidate) {
    values[unknown.slot] = candidate;
    return candidate <= most ? evaluate(values) : std::nullopt;
  };
  if (is_identity_) return target >= 0 && at(target) == target ? Solutions::One : Solutions::None;

  // A division by the unknown starts at 1.
  int64_t low = at(0) ? 0 : 1;
  const bool falls = at(low + 1) && at(low + 1) < at(low);
  const auto reaches = [&](int64_t candidate) {
    const std::optional<int64_t> value = at(candidate);
    return !value || (falls ? *value <= target : *value >= target);
  };
  int64_t high = low;
  while (!reaches(high)) {
    low = high + 1;
    high = 2 * high + 1;
  }
  const auto candidates = std::views::iota(low, high);
  low += static_cast<int64_t>(std::ranges::partition_point(candidates, std::not_fn(reaches)) -
                              candidates.begin());
  const bool repeats = at(low + 1) == target;
  if (at(low) != target) return Solutions::None;
  return repeats ? Solutions::Several : Solutions::One;
}

}  // namespace safecuda::runtime
