// Forwards variables, folds constants, and gives equal expressions one value.
#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "codegen/interfaces/lowering.h"
#include "codegen/passes/rewrite.h"

namespace safecuda::codegen {
namespace {

bool is_straight(const Op& op) {
  const Effect effect = effect_of(op.kind);
  return op.kind == OpKind::Var || op.kind == OpKind::Gap || effect == Effect::Pure ||
         effect == Effect::Reads || effect == Effect::Writes;
}

// Replaces each call that has no control and no storage with its body, whose values then outlive it.
void open_straight_calls(Function& kernel, Region& region) {
  Region opened;
  for (const OpId id : region) {
    Op& op = kernel[id];
    for (Region& inner : op.regions) open_straight_calls(kernel, inner);
    if ((op.kind == OpKind::Call || is_invoke_of_all(kernel, op)) &&
        std::ranges::all_of(op.body(), [&](OpId inner) { return is_straight(kernel[inner]); })) {
      std::ranges::copy_if(op.body(), std::back_inserter(opened),
                           [&](OpId inner) { return kernel[inner].kind != OpKind::Gap; });
    } else {
      opened.push_back(id);
    }
  }
  region = std::move(opened);
}

// The variables that are assigned anywhere but in the region that declares them.
void find_unsettled(const Function& kernel, const Region& region, std::unordered_set<OpId>& unsettled) {
  std::unordered_set<OpId> declared;
  for (const OpId id : region) {
    const Op& op = kernel[id];
    if (op.kind == OpKind::Var) declared.insert(id);
    if (op.kind == OpKind::Set && !declared.contains(set_parts(op).variable))
      unsettled.insert(set_parts(op).variable);
    if (op.kind == OpKind::Asm) unsettled.insert(op.operands.begin(), op.operands.end());
    for (const Region& inner : op.regions) find_unsettled(kernel, inner, unsettled);
  }
}

// Replaces each read of a variable with its value, where no control stands between them. That includes the
// results of simple calls, so an index is as clear to later passes as if its helper were written out.
void forward_variables(Function& kernel) {
  open_straight_calls(kernel, kernel.body);
  std::unordered_set<OpId> unsettled;
  find_unsettled(kernel, kernel.body, unsettled);
  // Each of the others holds what the nearest operation above gave it.
  std::unordered_map<OpId, OpId> values;
  replace_values(kernel, [&](OpId id) {
    const Op& op = kernel[id];
    if (op.kind == OpKind::Var && !unsettled.contains(id)) values[id] = op.operand();
    const auto known = values.find(variable_of(op));
    if (known == values.end()) return OpId{};
    if (op.kind == OpKind::Set) known->second = set_parts(op).value;
    return known->second;
  });
}

// `exact` is a part of it, because a later operation may be exact where an earlier one is not.
using ValueKey = std::tuple<int, Type, std::vector<OpId>, Bits, bool>;

std::optional<ValueKey> key_of(const Op& op) {
  if (op.kind != OpKind::Const && !is_of(op.kind, OpClass::Position) && !is_primitive(op.kind))
    return std::nullopt;
  Bits detail = 0;
  if (const auto* bits = std::get_if<Bits>(&op.attribute)) detail = *bits;
  if (const auto* axis = std::get_if<Axis>(&op.attribute)) detail = static_cast<Bits>(*axis);
  if (const auto* math = std::get_if<MathFunction>(&op.attribute)) detail = static_cast<Bits>(*math);
  return ValueKey{static_cast<int>(op.kind), op.type, op.operands, detail, op.exact};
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
      if (const auto key = key_of(kernel_[id]); key && value == id) {
        const auto [place, is_new] = available_.emplace(*key, id);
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
  using Available = std::map<ValueKey, OpId>;

  // Gives an operand that is the whole result, or else `id`, which may have become a Const.
  OpId fold(OpId id) {
    Op& op = kernel_[id];
    const auto is_constant = [&](OpId operand) { return kernel_[operand].kind == OpKind::Const; };
    if (!is_primitive(op.kind) || std::ranges::none_of(op.operands, is_constant)) return id;
    Region made;
    const OpId folded =
        Builder(kernel_, made, op.span).primitive(op.kind, op.type, op.operands, op.attribute);
    if (made.empty()) return folded;
    if (is_constant(folded)) op = kernel_[folded];
    return id;
  }

  Function& kernel_;
  Replacements replacements_;
  Available available_;
};

}  // namespace

void simplify(const Lowering& lowering) {
  forward_variables(lowering.kernel);
  Simplifier(lowering.kernel).simplify(lowering.kernel.body);
}

}  // namespace safecuda::codegen
