#include "checker/explain/extents.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "ir/counted_loop.h"

namespace safecuda::checker {
namespace {

constexpr int64_t kMaxScale = 1 << 30;
constexpr int kMaxStepsBack = 200;

// Empty if a `requires` cannot name it.
std::string name_of_factor(const ir::Function& function, ir::OpId factor) {
  if (function.kind == ir::FunctionKind::Definition) return "";
  if (const auto* ref = std::get_if<ir::ParamRef>(&function[factor].attribute)) {
    const ir::Parameter& parameter = function.plan.parameters[ref->parameter];
    return parameter.fields[ref->field].name.empty() ? parameter.name : "";
  }
  for (const ir::Parameter& parameter : function.plan.parameters) {
    const auto found = std::ranges::find(parameter.extents, factor, &ir::Expression::value);
    if (found != parameter.extents.end()) return found->text;
  }
  return "";
}

// False unless the value is a product of parameters and small positive constants.
bool multiply(const ir::Function& function, Extent& product, ir::OpId value) {
  const ir::Op& op = function[value];
  if (!ir::is_integer(op.type) || std::ssize(product.factors) > kMaxStepsBack) return false;
  if (op.kind == ir::OpKind::Convert) return multiply(function, product, op.operand());
  if (op.kind == ir::OpKind::Mul)
    return multiply(function, product, op.left()) && multiply(function, product, op.right());
  if (op.kind == ir::OpKind::Param) {
    product.factors.insert(value);
    return true;
  }
  const ir::Wide known = ir::constant_integer(function, value).value_or(0);
  if (known <= 0 || known * product.scale > kMaxScale) return false;
  product.scale *= static_cast<int64_t>(known);
  return true;
}

std::optional<Extent> divided(const ir::Function& function, Extent whole, ir::OpId value) {
  Extent part;
  if (!multiply(function, part, value) || whole.scale % part.scale != 0 ||
      !std::ranges::includes(whole.factors, part.factors))
    return std::nullopt;
  whole.scale /= part.scale;
  for (const ir::OpId factor : part.factors) whole.factors.erase(whole.factors.find(factor));
  return whole;
}

// Follows a coordinate back to the elements, and undoes on its extent what was done to them.
struct Backtrack {
  const ir::Function& function;
  const std::set<ir::OpId>& values;
  std::set<Extent> found{};
  int steps = 0;

  void follow(ir::OpId id, Extent extent) {
    using enum ir::OpKind;
    const ir::Op& op = function[id];
    if (!values.contains(id) || ++steps > kMaxStepsBack) return;
    if (op.kind == Load) {
      found.insert(std::move(extent));
    } else if (op.kind == Mul) {
      const bool is_left = values.contains(op.left());
      if (const auto rest = divided(function, extent, is_left ? op.right() : op.left()))
        follow(is_left ? op.left() : op.right(), *rest);
    } else if (op.kind == Div) {
      if (multiply(function, extent, op.right())) follow(op.left(), extent);
    } else if (op.kind == For) {
      follow(ir::CountedLoop(op).start, extent);
    } else if (op.kind == Add || op.kind == Convert || op.kind == Select || op.kind == Var ||
               op.kind == Get) {
      for (const ir::OpId operand : op.operands) follow(operand, extent);
    }
  }
};

}  // namespace

std::set<Extent> extents_for(const ir::Function& function, const std::set<ir::OpId>& values, ir::OpId place,
                             ir::OpId extent) {
  Backtrack back{function, values};
  Extent whole;
  if (multiply(function, whole, extent)) {
    back.follow(place, whole);
  } else {
    whole = {1, {extent}};
  }
  if (back.found.empty()) back.found.insert(whole);
  std::erase_if(back.found, [&](const Extent& each) {
    const auto has_no_name = [&](ir::OpId factor) { return name_of_factor(function, factor).empty(); };
    return each == Extent{} || std::ranges::any_of(each.factors, has_no_name);
  });
  return back.found;
}

std::string text_of(const ir::Function& function, const Extent& extent) {
  auto parts = mapped(extent.factors, [&](ir::OpId factor) { return name_of_factor(function, factor); });
  if (extent.scale != 1) parts.push_back(fmt::to_string(extent.scale));
  return fmt::to_string(fmt::join(parts, " * "));
}

ir::OpId value_of(ir::Builder& setup, const Extent& extent) {
  ir::OpId product = setup.i64(extent.scale);
  for (const ir::OpId factor : extent.factors)
    product = setup.binary(ir::OpKind::Mul, product, setup.convert(factor, ir::Type::I64));
  return product;
}

}  // namespace safecuda::checker
