#include <algorithm>
#include <map>
#include <tuple>

#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"
#include "ir/build/builder.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

// `exact` is a part of it, because a later operation may be exact where an earlier one is not.
using Expression = std::tuple<int, Type, std::vector<OpId>, Bits, bool>;

std::optional<Expression> expression_of(const Op& op) {
  const bool is_launch_value = is_of(op.kind, OpClass::Position);
  if (op.kind != OpKind::Const && !is_launch_value && !is_primitive(op.kind)) return std::nullopt;
  Bits detail = 0;
  if (const auto* bits = std::get_if<Bits>(&op.attribute)) detail = *bits;
  if (const auto* axis = std::get_if<Axis>(&op.attribute)) detail = static_cast<Bits>(*axis);
  if (const auto* math = std::get_if<MathFunction>(&op.attribute)) detail = static_cast<Bits>(*math);
  return Expression{static_cast<int>(op.kind), op.type, op.operands, detail, op.exact};
}

class Simplifier {
 public:
  explicit Simplifier(Function& kernel) : kernel_(kernel) {}

  void simplify(Region& region) {
    std::vector<Available::iterator> added;
    Region kept;
    for (const OpId id : region) {
      replace_operands(kernel_[id], replacements_);
      OpId value = fold(id);
      if (const auto expression = expression_of(kernel_[id]); expression && value == id) {
        const auto [place, is_new] = available_.emplace(*expression, id);
        if (is_new) added.push_back(place);
        value = place->second;
      }
      if (value != id) {
        replacements_.emplace(id, value);
        continue;
      }
      kept.push_back(id);
      for (Region& inner : kernel_[id].regions) simplify(inner);
    }
    for (const auto place : added) available_.erase(place);
    region = std::move(kept);
  }

 private:
  using Available = std::map<Expression, OpId>;

  // Gives an operand that is the whole result, or else `id`, which may have become a Const.
  OpId fold(OpId id) {
    Op& op = kernel_[id];
    const auto is_constant = [&](OpId operand) { return kernel_[operand].kind == OpKind::Const; };
    if (!is_primitive(op.kind) || std::ranges::none_of(op.operands, is_constant)) return id;
    Region made;
    Builder builder(kernel_, made);
    builder.at(op.span);
    const OpId folded = builder.primitive(op.kind, op.type, op.operands, op.attribute);
    if (made.empty()) return folded;
    if (is_constant(folded)) op = kernel_[folded];
    return id;
  }

  Function& kernel_;
  Replacements replacements_;
  Available available_;
};

}  // namespace

void simplify(Function& kernel) { Simplifier(kernel).simplify(kernel.body); }

}  // namespace safecuda::codegen
