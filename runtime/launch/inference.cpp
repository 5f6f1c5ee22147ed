#include "runtime/launch/inference.h"

#include <algorithm>

namespace safecuda::runtime {
namespace {

int64_t saturating_product(int64_t left, int64_t right) {
  int64_t product = 0;
  return __builtin_mul_overflow(left, right, &product) ? INT64_MAX : product;
}

}  // namespace

int64_t given_stride(const Argument& array, size_t dimension) {
  if (!array.strides.empty()) return array.strides[dimension];
  int64_t stride = 1;
  for (const int64_t extent : array.shape.subspan(dimension + 1)) stride = saturating_product(stride, extent);
  return stride;
}

class Inference::Attempt {
 public:
  Attempt(const ir::Plan& plan, std::span<const Argument> arguments, std::vector<int>& unknowns,
          std::span<ir::Bits> values)
      : plan_(plan), arguments_(arguments), unknowns_(unknowns), values_(values) {}

  std::optional<Conflict> run(const std::vector<Formulas>& arrays) {
    while (!unknowns_.empty()) {
      const size_t before = unknowns_.size();
      for (const Formulas& array : arrays) {
        use_extents(array);
        use_strides(array);
      }
      if (unknowns_.size() < before) continue;
      if (conflict_) return conflict_;
      if (std::ranges::none_of(arrays, [&](const Formulas& array) { return choose_a_stride(array); })) break;
    }
    return std::nullopt;
  }

 private:
  void use_extents(const Formulas& array) {
    const std::span<const int64_t> shape = arguments_[array.parameter].shape;
    for (size_t d = 0; d < std::min(shape.size(), array.extents.size()); d++) {
      demand(array.parameter, plan_.parameters[array.parameter].extents[d], array.extents[d], shape[d]);
    }
  }

  // A stride says nothing along a dimension of one element, or in an empty array.
  void use_strides(const Formulas& array) {
    const Argument& given = arguments_[array.parameter];
    if (given.kind != Argument::Kind::Array || std::ranges::count(given.shape, 0) != 0) return;
    for (size_t d = 0; d < array.strides.size(); d++) {
      if (given.shape[d] == 1) continue;
      demand(array.parameter, plan_.parameters[array.parameter].strides[d], array.strides[d],
             stride_of(array, d));
    }
  }

  // Gives one stride that nothing has decided the value that packs the array, or the caller's if that is
  // more.
  bool choose_a_stride(const Formulas& array) {
    const bool is_given = arguments_[array.parameter].kind == Argument::Kind::Array;
    if (arguments_[array.parameter].kind == Argument::Kind::Buffer) return false;
    for (size_t d = array.strides.size(); d-- > 0;) {
      int64_t stride = std::max<int64_t>(1, is_given ? stride_of(array, d) : 0);
      for (size_t other = 0; other < array.strides.size(); other++) {
        stride = std::max(stride,
                          saturating_product(value_of(array.extents[other]), value_of(array.strides[other])));
      }
      if (solve(array.strides[d], stride) == Formula::Solutions::One) return true;
    }
    return false;
  }

  bool is_unknown(const Formula::Input& input) const {
    return std::ranges::count(unknowns_, input.parameter) != 0;
  }

  // 0 where it is not known yet.
  int64_t value_of(const std::optional<Formula>& formula) const {
    const auto unknown = [&](const Formula::Input& input) { return is_unknown(input); };
    if (!formula || std::ranges::any_of(formula->inputs(), unknown)) return 0;
    return formula->evaluate(values_).value_or(0);
  }

  // In the parameter's elements, which may be structs that span the argument's last dimension.
  int64_t stride_of(const Formulas& array, size_t dimension) const {
    const Argument& given = arguments_[array.parameter];
    return given_stride(given, dimension) /
           (given.shape.size() > array.extents.size() ? given.shape.back() : 1);
  }

  // Only a formula with one unknown can be solved. A struct is never inferred.
  const Formula::Input* only_unknown(const std::optional<Formula>& formula) const {
    if (!formula) return nullptr;
    const Formula::Input* found = nullptr;
    for (const Formula::Input& input : formula->inputs()) {
      if (!is_unknown(input)) continue;
      if (found != nullptr || is_struct(plan_.parameters[input.parameter])) return nullptr;
      found = &input;
    }
    return found;
  }

  Formula::Solutions solve(const std::optional<Formula>& formula, int64_t target) {
    const Formula::Input* unknown = only_unknown(formula);
    if (unknown == nullptr) return Formula::Solutions::Several;
    const Formula::Solutions solutions = formula->solve(*unknown, target, values_);
    if (solutions == Formula::Solutions::One) std::erase(unknowns_, unknown->parameter);
    return solutions;
  }

  void demand(int array, const ir::Expression& expression, const std::optional<Formula>& formula,
              int64_t given) {
    if (solve(formula, given) == Formula::Solutions::None && !conflict_) {
      conflict_ = {array, &expression, given, only_unknown(formula)->parameter};
    }
  }

  const ir::Plan& plan_;
  std::span<const Argument> arguments_;
  std::vector<int>& unknowns_;
  std::span<ir::Bits> values_;
  std::optional<Conflict> conflict_;
};

Inference::Inference(const ir::Function& function, const Setup& setup) : plan_(&function.plan) {
  for (size_t i = 0; i < plan_->parameters.size(); i++) {
    const ir::Parameter& parameter = plan_->parameters[i];
    if (!parameter.is_array()) continue;
    Formulas& array = arrays_.emplace_back(Formulas{static_cast<int>(i)});
    for (const ir::Expression& extent : parameter.extents) {
      array.extents.push_back(Formula::of(function, setup, extent.value));
    }
    for (const ir::Expression& stride : parameter.strides) {
      array.strides.push_back(Formula::of(function, setup, stride.value));
    }
  }
}

std::optional<Inference::Conflict> Inference::infer(std::span<const Argument> arguments,
                                                    std::vector<int>& unknowns,
                                                    std::span<ir::Bits> values) const {
  return Attempt(*plan_, arguments, unknowns, values).run(arrays_);
}

}  // namespace safecuda::runtime
